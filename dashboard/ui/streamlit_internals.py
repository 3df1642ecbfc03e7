"""Every use of Streamlit's private members. Check these before widening the range of versions in pyproject.toml."""

from streamlit.runtime.scriptrunner import get_script_run_ctx


def is_history_navigation() -> bool:
    """Whether Back or Forward caused this run of the script."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def forget_fragments() -> None:
    """Make the server ignore requests for the current page's fragments."""
    if context := get_script_run_ctx():
        context.fragment_storage.clear()
