"""Stages under DDP: all ranks train together, and share out everything else."""

from collections.abc import Sequence
from itertools import takewhile

import torch
import torch.distributed as dist

from rawvid import interruption, runtime
from rawvid.errors import RawvidError
from rawvid.stage import Stage, ancestry, complete


def complete_with_ddp(stages: Sequence[Stage]) -> None:
    """Every rank calls this with the same stages, done or not. In a lone process it is `complete`."""
    if runtime.world_size() == 1:
        complete(stages)
        return
    complete(list(takewhile(lambda stage: not stage.collective, stages)))
    for stage in stages:
        if stage.collective:
            complete([earlier for earlier in ancestry(stage.parents) if not earlier.collective])
            _together(stage)
    complete([stage for stage in stages if not stage.collective])
    _announce(False)


def _announce(claimed: bool) -> bool:
    """Whether any rank says yes. It returns once all have come this far."""
    answer = torch.tensor([int(claimed)])
    try:
        dist.all_reduce(answer, group=runtime.patient_group())
    except RuntimeError as error:
        interruption.check()
        raise RawvidError("Another process of this run has stopped. Run the same command again to resume.") from error
    return bool(answer)


def _together(stage: Stage) -> None:
    """The first rank takes the stage's lock for all, unless another run finishes the stage first."""
    if runtime.rank() == 0:
        complete([stage], on_claim=lambda: _announce(True))
        _announce(False)
    else:
        while _announce(False):
            stage.run(0)
