"""An experiment handed to other processes through a folder, and their failures handed back."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from rawvid import runtime
from rawvid.benchmark.launch.ddp import complete_with_ddp
from rawvid.benchmark.plan import Plan
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.files import write


@dataclass(frozen=True)
class Job:
    folder: Path

    @classmethod
    def create(cls, plan: Plan, folder: Path) -> "Job":
        # Pickled, so that classes from a notebook reach the workers. Only this run's own processes read it.
        with reporting_plugin_errors("A plugin cannot be sent to other processes, so use one device"):
            write(folder / "job.pickle", cloudpickle.dumps((plan.experiment, [stage.key for stage in plan.stages])))
        return cls(folder)

    @classmethod
    @contextmanager
    def temporary(cls, plan: Plan) -> Iterator["Job"]:
        with tempfile.TemporaryDirectory(prefix="rawvid-") as folder:
            yield cls.create(plan, Path(folder))

    def _plan(self) -> Plan:
        """In the process that does the work."""
        runtime.join_other_ranks()
        experiment, keys = cloudpickle.loads((self.folder / "job.pickle").read_bytes())
        plan = Plan(experiment)
        if [stage.key for stage in plan.stages] != keys:
            raise RawvidError("A plugin or the data changed after the run began. Run the same command again.")
        return plan

    def work(self, keys: list[str] | None = None) -> Plan:
        """Complete these stages, or all."""
        with runtime.session():
            plan = self._plan()
            complete_with_ddp([stage for stage in plan.stages if keys is None or stage.key in keys])
        return plan

    def note_failure(self, message: str) -> None:
        with suppress(OSError):
            write(self.folder / f"failure-{uuid.uuid4().hex}.txt", message)

    def failure(self, latest: bool = False) -> str | None:
        """By default the first, which the others follow from."""
        notes = sorted(self.folder.glob("failure-*.txt"), key=lambda note: note.stat().st_mtime_ns)
        return notes[-latest].read_text() if notes else None
