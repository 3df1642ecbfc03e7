"""Starting the dashboard."""

import os
import sys
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Option

from poicore.models.registry import FILES_SETTING, named_files, use_model


def dashboard(
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 8501,
    browser: Annotated[bool, Option(help="Open a browser, where there is a screen.")] = True,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also answer to this host name, as behind a proxy.")
    ] = None,
    model: Annotated[list[str] | None, Option(metavar="FILE.py[:CLASS]", help="Offer your own models too.")] = None,
) -> None:
    """Serve the dashboard on 127.0.0.1, to whoever has the link that it prints."""
    from streamlit.web import cli

    for each in model or []:
        use_model(each)
    # The pages, and the jobs that they start, read it.
    os.environ[FILES_SETTING] = ",".join(
        [*named_files(), *(str(Path(each).expanduser().absolute()) for each in model or [])]
    )
    package = Path(__file__).resolve().parents[1]
    root = package / "_app" if (package / "_app").is_dir() else package.parent
    sys.argv = ["streamlit", "run", str(root / "dashboard" / "Home.py"), f"--server.port={port}"]
    sys.argv += [] if browser else ["--server.headless=true"]
    if allow_host:
        settings = tomllib.loads((root / "dashboard" / ".streamlit" / "config.toml").read_text(encoding="utf-8"))
        sys.argv += [f"--server.allowedHosts={name}" for name in (*settings["server"]["allowedHosts"], *allow_host)]
    cli.main()
