"""Which samples a process reads. Both subclass DistributedSampler only so that Lightning leaves them alone."""

from collections.abc import Callable, Iterator

from torch.utils.data import DistributedSampler

from rawvid.errors import RawvidError


class StepSampler(DistributedSampler[int]):
    """This process's share of each global batch, from the current step on."""

    def __init__(self, first_step: Callable[[], int], steps: int, batch: int, rank: int, world: int) -> None:
        if batch % world:
            raise RawvidError(f"A batch of {batch} cannot be split over {world} processes. Change train.batch.")
        self.first_step, self.steps, self.batch = first_step, steps, batch
        self.share = range(rank * batch // world, (rank + 1) * batch // world)

    def __len__(self) -> int:
        return self.steps * len(self.share)

    def __iter__(self) -> Iterator[int]:
        first = self.first_step()
        return (step * self.batch + place for step in range(first, first + self.steps) for place in self.share)


class ClipSampler(DistributedSampler[int]):
    """This process's share of the clips. Lightning's own would pad the shares, and count some clips twice."""

    def __init__(self, clips: int, rank: int, world: int) -> None:
        if clips < world:
            raise RawvidError(f"{clips} test clip(s) cannot be shared among {world} processes. Use fewer devices.")
        self.share = range(rank, clips, world)

    def __len__(self) -> int:
        return len(self.share)

    def __iter__(self) -> Iterator[int]:
        return iter(self.share)
