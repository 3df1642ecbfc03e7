"""Tile servers' URLs, and the part of one that may be written to a file or a message."""

import os
import re
from pathlib import Path

from poicore.errors import PoicoreError

OPENFREEMAP = "https://tiles.openfreemap.org/planet"
OPENSTREETMAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_OPTIONS = {"streets": ("POICORE_STREETS", OPENFREEMAP), "tile_url": ("POICORE_TILE_URL", OPENSTREETMAP)}
_OMITTED = "..."
_SERVER = re.compile(r"(?i)(https?://)(?:[^/?#]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?(?=[/?#]|$)")
_ONLY_A_TILE = re.compile(r"(/\{[zxy]\}){3}(\{r\}|@2x)?(\.[a-z]{3,4})?")


def is_url(source: str) -> bool:
    """Return whether a source of tiles is meant as a URL, even a mistyped one, and not as a path."""
    # Path.exists raises for a name that is too long, and its message would hold the key.
    return bool(re.search(r"://|[?@{]", source)) and not os.path.exists(Path(source).expanduser())  # noqa: PTH110


def host_of(url: str) -> str | None:
    """Return the host of an HTTP or HTTPS URL."""
    server = _SERVER.match(url.replace("{s}", "a"))
    return server[2] if server else None


def without_secrets(source: str) -> str:
    """Truncate a URL after its server, because even the path may hold a key. A URL that cannot hold one is kept."""
    if not is_url(source) or source in (OPENFREEMAP, OPENSTREETMAP):
        return source
    if not (found := _SERVER.match(url := source.replace("{s}", "a"))):
        return f"https://{_OMITTED}"
    server = "".join(found.groups(""))
    return source if _ONLY_A_TILE.fullmatch(url.removeprefix(server)) else f"{server}/{_OMITTED}"


def links_without_secrets(words: str) -> str:
    """Remove the user, password and query from every link in a text."""
    return re.sub(r"(?<=://)[^\s/]*@|(?<=\S)\?[^\s=]+=\S*", "", words)


def source_for(option: str, given: str | None) -> str:
    """Return the source of `streets` or `tile_url`. A truncated URL is completed from the environment."""
    variable, default = _OPTIONS[option]
    in_environment = os.environ.get(variable, "")
    if not (given and given.endswith(f"/{_OMITTED}")):
        return given or in_environment or default
    if is_url(in_environment) and host_of(in_environment) == host_of(given):
        return in_environment
    raise PoicoreError(
        f"The recipe does not store the full tile URL ({given}), because it may hold a key. Give the URL again: "
        f"in the environment variable {variable}, with --set {option}=URL, or under “Background” on the Figures page."
    )
