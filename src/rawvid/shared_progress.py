"""One report of progress for several pieces of work that advance side by side."""

from collections.abc import Callable
from functools import partial

type Progress = Callable[[float], None]
"""Takes the share that is done, from 0 to 1."""


def split_progress(on_progress: Progress, pieces: int) -> list[Progress]:
    """One for each piece. `on_progress` hears their mean."""
    done = [0.0] * pieces

    def report(piece: int, share: float) -> None:
        done[piece] = share
        on_progress(sum(done) / pieces)

    return [partial(report, piece) for piece in range(pieces)]
