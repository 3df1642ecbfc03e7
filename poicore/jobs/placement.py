"""Where a job trains, and beside how many others. None of this is part of the run that it becomes."""

import math
import re
import shutil
import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from poicore.errors import PoicoreError, bad_settings

# It goes into a line of a script.
_Line = Annotated[str, Field(pattern=r"^[^\r\n]*$")]


def _minutes(written: str) -> int:
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) *(m|min|h|d)", written):
        return math.ceil(float(found[1]) * {"h": 60, "d": 1440}.get(found[2], 1))
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", written)):
        raise ValueError("write it as minutes, 2h, 4:00:00 or 1-12")
    # As sbatch reads it: hours come first after days, or where there are three numbers.
    numbers = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(numbers) == 3 else (60, 1)
    return 1440 * int(found[1] or 0) + math.ceil(sum(map(int.__mul__, numbers, units)) / 60)


class Slurm(BaseModel):
    """What each task of a job array asks for, as `settings`: a `partition`, `time` (minutes, or as for sbatch), `gpus`,
    `cpus`, `memory` such as 16G, and other sbatch `options` by name. What is left out is the cluster's default, but for
    the time, which is an hour. With `wait=False`, a call submits its tasks and raises `Incomplete` until they are done.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    partition: _Line | None = None
    time: int = Field(60, ge=1)
    gpus: int = Field(0, ge=0)
    cpus: int | None = Field(None, ge=1)
    memory: str | None = None
    options: dict[Annotated[str, Field(pattern=r"^[a-z][\w-]*$")], _Line] = {}
    wait: bool = True

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**{key: value for key, value in settings.items() if value not in (None, "")})
        except ValidationError as error:
            raise bad_settings(error, "Slurm", type(self).model_fields) from None

    @staticmethod
    def is_available() -> bool:
        """Whether this machine can submit to a cluster."""
        return shutil.which("sbatch") is not None

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpus) or any("gpus" in key or "gpu" in self.options.get("gres", "") for key in self.options)

    @field_validator("time", mode="before")
    @classmethod
    def _in_minutes(cls, limit: Any) -> Any:
        return _minutes(limit.strip().lower()) if isinstance(limit, str) else limit

    @field_validator("memory")
    @classmethod
    def _with_a_unit(cls, memory: str) -> str:
        # sbatch would take a bare 16 for megabytes, and others for gigabytes.
        if not (found := re.fullmatch(r"(\d+) *([KMGT])I?B?", memory.strip().upper())):
            raise ValueError("write a whole number and its unit, as in 16G")
        return found[1] + found[2]


Where = Slurm | Literal["local", "slurm"]


class Placement(BaseModel):
    model_config = ConfigDict(frozen=True)

    at_once: int | None = Field(default=None, ge=1)
    """The most jobs that train together. None is one here, and on Slurm as many as it allows."""
    device: str | None = None
    """A device that replaces the request's."""
    command: str | None = Field(default=None, pattern="^[0-9a-f]+$")
    """The command whose queue the job is in. None is the background queue."""
    slurm: Slurm | None = None
    task: str | None = Field(default=None, pattern=r"^\d+(_\d+)?$")
    """Slurm's id for the job."""
    submitted: float = 0.0

    @classmethod
    def of(cls, jobs: int | None, on: Where) -> "Placement":
        if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
            raise PoicoreError(f"Cannot train {jobs!r} jobs at once. Use a whole number from 1 up.")
        if not isinstance(on, Slurm) and on not in ("local", "slurm"):
            raise PoicoreError(f"Cannot train on {on!r}. Choose local or slurm.")
        return cls(at_once=jobs, slurm=on if isinstance(on, Slurm) else Slurm() if on == "slurm" else None)

    def renewed(self, **changes: Any) -> "Placement":
        """The placement of a job that is queued now: in no command's queue, and with no Slurm task yet."""
        return self.model_copy(update={"command": None, "task": None, "submitted": time.time()} | changes)

    @property
    def slots(self) -> int:
        """How many of this machine's workers may take the job."""
        return 0 if self.slurm else self.at_once or 1

    def checked_device(self, device: str) -> str:
        """The device to request. Whether a cluster's node has it is known only when the task starts."""
        from poicore.training import devices

        if not (self.slurm and re.fullmatch(r"cuda(:\d+)?", device)):
            devices.settle_device(device, tries=False)
            return device
        if not self.slurm.has_gpu:
            raise PoicoreError(f"Cannot train on {device}, since the tasks ask Slurm for no GPU. Set gpus to 1.")
        # Slurm chooses the GPU, and may choose another on requeueing.
        return "cuda"

    def device_in_job(self, requested: str) -> str:
        """The device to train on. A task that asked for a GPU must not fall back to the CPU."""
        device = self.device or requested
        return "cuda" if device == "auto" and self.slurm and self.slurm.has_gpu else device
