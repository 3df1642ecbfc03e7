"""Where new runs train, and how many at once."""

from typing import Any

import streamlit as st

from poicore import Slurm
from ui import state, widgets

_EVERY_CARD = "auto"


def is_on_slurm() -> bool:
    return state.view().on_slurm and Slurm.is_available()


def chosen() -> dict[str, Any]:
    """The arguments `jobs` and `on`."""
    view = state.view()
    if not is_on_slurm():
        return {"jobs": view.at_once}
    asked = {name: getattr(view, f"slurm_{name}") for name in ("partition", "time", "gpus", "cpus", "memory")}
    account = {"account": view.slurm_account} if view.slurm_account else {}
    return {"jobs": view.slurm_at_once, "on": Slurm(**asked, options=account)}


def _number(label: str, choice: str, least: int, most: int, hint: str | None = None) -> None:
    widgets.plain(st.number_input, label, choice, min_value=least, max_value=most, help=hint, width=120)


def slurm_form() -> None:
    """On a machine that can submit to Slurm."""
    if Slurm.is_available() and widgets.plain(st.toggle, "Train on the Slurm cluster", "on_slurm"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            requeued = "For each task: minutes, 2h or 4:00:00. One that needs longer is requeued, and goes on."
            widgets.plain(st.text_input, "Partition", "slurm_partition", placeholder="Default", width=130)
            widgets.plain(st.text_input, "Account", "slurm_account", placeholder="Default", width=130)
            widgets.plain(st.text_input, "Time", "slurm_time", help=requeued, width=100)
            widgets.plain(st.text_input, "Memory", "slurm_memory", placeholder="Default", help="As in 16G.", width=100)
            _number("GPUs a task", "slurm_gpus", 0, 16)
            _number("Cores a task", "slurm_cpus", 1, 256)


def choose_device(devices: dict[str, str]) -> tuple[str, bool]:
    """With how many at once. Gives the device, and whether it is a card."""
    if is_on_slurm():
        _number("At once", "slurm_at_once", 1, 256, "The most tasks that run together.")
        return "auto", state.view().slurm_gpus > 0
    names = {name: "CPU" if name == "cpu" else f"{name}: {title}" for name, title in devices.items()}
    names = {_EVERY_CARD: "All the cards, in turn", **names} if len(names) > 2 else names
    device = widgets.one_of(st.selectbox, "Device", "device", names, format_func=names.get, width=260)
    _number("At once", "at_once", 1, 256, "Runs that train together share the cores, or the cards.")
    return device, device != "cpu"
