"""Progress, read from the cache, so that it looks the same wherever the work runs."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from rawvid import interruption
from rawvid.stage import Stage

_LOG_SECONDS = 30


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@dataclass
class _Task:
    """Work in this process that is no stage."""

    label: str
    key: str = ""
    done: bool = False
    fraction: float = 0

    def fraction_done(self) -> float:
        return self.fraction

    def report(self, fraction: float) -> None:
        interruption.check()
        self.fraction = fraction


Watched = Stage | _Task


class _Watcher:
    """Bars on a terminal; in a log, a line now and then."""

    def __init__(self, stages: Sequence[Watched]) -> None:
        self.waiting, self.total = list(stages), len(stages)
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        left = TextColumn("{task.fields[left]}")
        self.bars = Progress(*columns, left, console=self.console, transient=True, auto_refresh=False)
        self.overall = self.bars.add_task("Stages", total=self.total, left="")
        self.before = {stage.key: stage.fraction_done() for stage in stages}
        self.running: dict[str, tuple[TaskID, float, float]] = {}
        self.began = self.logged = time.monotonic()

    def look(self) -> None:
        now = time.monotonic()
        log = not self.console.is_terminal and now - self.logged > _LOG_SECONDS
        self.logged = now if log else self.logged
        for stage in list(self.waiting):
            if stage.done:
                self.waiting.remove(stage)
                if stage.key in self.running:
                    self.bars.remove_task(self.running[stage.key][0])
                self.console.print(
                    f"[{self.total - len(self.waiting)}/{self.total} {clock(now - self.began)}] {stage.label}"
                )
            elif (fraction := stage.fraction_done()) != self.before[stage.key]:
                if stage.key not in self.running:
                    self.running[stage.key] = self.bars.add_task(stage.label, total=1, left=""), now, fraction
                task, since, first = self.running[stage.key]
                left = f"{clock((now - since) * (1 - fraction) / (fraction - first))} left" if fraction > first else ""
                self.bars.update(task, completed=fraction, left=left)
                if log and left:
                    self.console.print(f"  {stage.label}: {fraction:.0%}, {left}")
        self.bars.update(
            self.overall, completed=self.total - len(self.waiting), left=f"{clock(now - self.began)} so far"
        )
        if self.console.is_terminal:
            self.bars.refresh()


@contextmanager
def showing_progress(stages: Sequence[Watched]) -> Iterator[None]:
    watcher, stop = _Watcher(stages), threading.Event()

    def watch() -> None:
        while not stop.wait(1):
            watcher.look()
        watcher.look()

    thread = threading.Thread(target=watch, daemon=True)
    if watcher.console.is_terminal and stages:
        watcher.bars.start()
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if watcher.bars.live.is_started:
            watcher.bars.stop()


@contextmanager
def showing_fraction(label: str) -> Iterator[Callable[[float], None]]:
    with showing_progress([task := _Task(label)]):
        yield task.report
        task.done = True
