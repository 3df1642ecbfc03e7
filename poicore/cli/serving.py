"""Starting the dashboard."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Option


def dashboard(
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 8501,
    browser: Annotated[bool, Option(help="Open a browser, where there is a screen.")] = True,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also answer to this host name, as behind a proxy.")
    ] = None,
) -> None:
    """Serve the dashboard on 127.0.0.1."""
    from streamlit.web import cli

    package = Path(__file__).resolve().parents[1]
    root = package / "_app" if (package / "_app").is_dir() else package.parent
    sys.argv = ["streamlit", "run", str(root / "dashboard" / "Home.py"), f"--server.port={port}"]
    sys.argv += [] if browser else ["--server.headless=true"]
    if allow_host:
        settings = tomllib.loads((root / "dashboard" / ".streamlit" / "config.toml").read_text(encoding="utf-8"))
        sys.argv += [f"--server.allowedHosts={name}" for name in (*settings["server"]["allowedHosts"], *allow_host)]
    cli.main()
