"""What a GPU would have to launch and wait for in a training epoch on nyc: `python -m benchmarks.operators`."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import torch
from torch.autograd.profiler_util import FunctionEvent
from torch.profiler import profile

from benchmarks.common import PAPERS, print_header, print_row, workspace_with

# These read a tensor's values in Python.
WAITS = ("aten::item", "aten::nonzero", "aten::equal", "aten::is_nonzero", "aten::masked_select", "aten::_unique2")


def is_view(name: str) -> bool:
    operator = getattr(torch.ops.aten, name.removeprefix("aten::"))
    return any(getattr(operator, form).is_view for form in operator.overloads())


def calls(event: FunctionEvent) -> Iterator[str]:
    """Yield the operators that Python or a backward pass calls, but not those that they call themselves."""
    if not event.name.startswith("aten::"):
        for child in event.cpu_children:
            yield from calls(child)
    # A change of type is listed as a view, because it may be one.
    elif not is_view(event.name) or any(child.name == "aten::_to_copy" for child in event.cpu_children):
        yield event.name


if __name__ == "__main__":
    with workspace_with("nyc") as workspace:
        print_header("model | preset | steps | operator calls, without views | of which wait for the device")
        for model in PAPERS:
            for preset in (None, "gpu"):
                trainer = workspace.trainer("nyc", model, device="cpu", preset=preset)
                with profile() as profiler:
                    float(trainer._train_one_epoch(trainer._optimiser, np.random.default_rng([0, 1])))
                tops = (event for event in profiler.events() if event.cpu_parent is None)
                counts = Counter(name for event in tops for name in calls(event))
                steps, waits = counts["aten::_fused_adamw_"], sum(counts[name] for name in WAITS)
                print_row(trainer.model.title, preset or "", steps, f"{counts.total():,}", waits)
