"""The controls for where new runs train, and how many at once."""

from typing import Any

import streamlit as st

from poicore import Slurm
from ui.choice import Choice
from ui.controls import widgets

_DEVICE = Choice("device", str)
_AT_ONCE = Choice("at_once", int, 1, limits=(1, 256))
_ON_SLURM = Choice("on_slurm", bool, False)
_SLURM_AT_ONCE = Choice("slurm_at_once", int, 16, limits=(1, 256))
_PARTITION = Choice("slurm_partition", str, "")
_ACCOUNT = Choice("slurm_account", str, "")
_TIME_LIMIT = Choice("slurm_time", str, "1h")
_MEMORY = Choice("slurm_memory", str, "")
_GPUS = Choice("slurm_gpus", int, 1, limits=(0, 16))
_CPUS = Choice("slurm_cpus", int, 4, limits=(1, 256))


def _is_on_slurm() -> bool:
    return _ON_SLURM.value and Slurm.is_available()


def chosen() -> dict[str, Any]:
    """The arguments `jobs` and `on`."""
    if not _is_on_slurm():
        return {"jobs": _AT_ONCE.value}
    asked = {each.key.removeprefix("slurm_"): each.value for each in (_PARTITION, _TIME_LIMIT, _MEMORY, _GPUS, _CPUS)}
    account = {"account": _ACCOUNT.value} if _ACCOUNT.value else {}
    return {"jobs": _SLURM_AT_ONCE.value, "on": Slurm(**asked, options=account)}


def slurm_form() -> None:
    """Show the Slurm options, if this machine can submit jobs."""
    if Slurm.is_available() and widgets.plain(st.toggle, "Train on the Slurm cluster", _ON_SLURM):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            hint = "For each task: minutes, 2h or 4:00:00. A task that needs longer is requeued and resumes."
            widgets.plain(st.text_input, "Partition", _PARTITION, placeholder="Default", width=130)
            widgets.plain(st.text_input, "Account", _ACCOUNT, placeholder="Default", width=130)
            widgets.plain(st.text_input, "Time", _TIME_LIMIT, help=hint, width=100)
            widgets.plain(st.text_input, "Memory", _MEMORY, placeholder="Default", help="Such as 16G.", width=100)
            widgets.plain(st.number_input, "GPUs per task", _GPUS, width=120)
            widgets.plain(st.number_input, "Cores per task", _CPUS, width=120)


def choose_device(devices: dict[str, str]) -> tuple[str, bool]:
    """Choose a device and how many runs train at once. Returns the device, and whether it is a GPU."""
    if _is_on_slurm():
        widgets.plain(st.number_input, "At once", _SLURM_AT_ONCE, help="The most tasks that run together.", width=120)
        return "auto", _GPUS.value > 0
    names = {name: "CPU" if name == "cpu" else f"{name}: {title}" for name, title in devices.items()}
    device = widgets.one_of(
        "Device", _DEVICE, {"auto": "All GPUs, in turn", **names} if len(names) > 2 else names, width=260
    )
    hint = "Runs that train together share the CPU cores or the GPUs."
    widgets.plain(st.number_input, "At once", _AT_ONCE, help=hint, width=120)
    return device, device != "cpu"
