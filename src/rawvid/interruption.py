"""Stopping on a signal: at once by default, or at the next safe point while training."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2)
"""SIGUSR2 is how a Slurm job hears that its time is nearly up."""

_received = 0
_deferred = False


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. Run the same command again to resume.")
        self.number = number


def _handle(number: int, _: FrameType | None) -> None:
    global _received
    first, _received = not _received, _received or number
    if first and not _deferred:
        raise Interrupted(number)


def received() -> int:
    """The number of the signal that arrived, or 0."""
    return _received


def check() -> None:
    """Python drops an exception raised inside a finaliser, so long loops ask again."""
    if _received and not _deferred:
        raise Interrupted(_received)


def take_back() -> None:
    """Within `handling`, undo a library's own handlers."""
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            signal.signal(number, _handle)


@contextmanager
def handling(*, deferred: bool = False) -> Iterator[None]:
    """Turn the signals into `Interrupted`. If `deferred`, only note them: the block polls `received`."""
    global _received, _deferred
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.signal(number, _handle) for number in SIGNALS}
    outer, _deferred = _deferred, deferred
    try:
        yield
    finally:
        _deferred = outer
        for number, handler in previous.items():
            signal.signal(number, handler)
        if previous[signal.SIGINT] is not _handle:
            _received = 0
