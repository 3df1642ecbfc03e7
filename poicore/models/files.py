"""A researcher's model file, with the modules beside it that it imports, as they were when it was loaded."""

import hashlib
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from poicore import storage
from poicore.errors import PoicoreError
from poicore.models.code import is_installed, located

_ORIGIN = "origin.json"


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    module: ModuleType
    sources: dict[Path, bytes]
    """The text of the file and of its own modules, by their paths from its folder."""

    def is_in(self, folder: Path) -> bool:
        with suppress(OSError):
            return all((folder / name).read_bytes() == source for name, source in self.sources.items())
        return False

    def copy_to(self, folder: Path) -> None:
        for name, source in self.sources.items():
            storage.write_bytes(folder / name, source)
        storage.write_record(folder / _ORIGIN, {"path": str(self.path)})


# Every version that was loaded of each file that the user has named.
_versions: dict[Path, list[ModelFile]] = {}
# The modules that model files have imported from their own folders.
_beside: set[str] = set()
_importing = threading.RLock()


def _execute(path: Path, folder: Path) -> ModelFile:
    """Run the file `path`, with its text and its own modules taken from `folder`."""
    sources = {Path(path.name): (source := (folder / path.name).read_bytes())}
    module = ModuleType(f"poicore_brought_{hashlib.sha256(bytes(path)).hexdigest()[:12]}_{len(_versions[path])}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # As for a script, the files beside it can be imported. They are read again, since they may have been edited too.
    sys.path += [] if str(path.parent) in sys.path else [str(path.parent)]
    earlier = {name: sys.modules.pop(name) for name in _beside if name in sys.modules}
    known = set(sys.modules)
    invalidate_caches()
    with ExitStack() as undo:
        undo.callback(lambda: [sys.modules.setdefault(*each) for each in earlier.items()])
        # Cached bytecode would hide an edit that is made within a second.
        undo.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(folder))
        undo.callback(sys.path.remove, str(folder))
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            raise PoicoreError(f"{path.name} fails when it is imported ({located(error)}). Correct it.") from error
        finally:
            for name in sys.modules.keys() - known:
                file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
                is_own = name.partition(".")[0] != "poicore" and not is_installed(str(file))
                if is_own and file.suffix == ".py" and file.is_relative_to(folder):
                    _beside.add(name)
                    sources[file.relative_to(folder)] = file.read_bytes()
    return ModelFile(path, module, sources)


def load(path: Path, folder: Path | None = None) -> ModelFile:
    """Return a file as it is now, or as it was copied to `folder`. The same text is run only once."""
    folder = folder or path.parent
    with _importing:
        versions = _versions.setdefault(path, [])
        if not (found := next((each for each in reversed(versions) if each.is_in(folder)), None)):
            versions.append(found := _execute(path, folder))
        return found


def load_copy(folder: Path) -> ModelFile | None:
    """Return the copy in a folder, but only of a file that the user has named in this process."""
    path = Path(storage.read_record(folder / _ORIGIN, "A job's code")["path"])
    return load(path, folder) if path in _versions else None


def file_of(kind: type) -> ModelFile | None:
    loaded = (each for versions in _versions.values() for each in versions)
    return next((each for each in loaded if any(kind is value for value in vars(each.module).values())), None)
