"""An experiment handed to other processes through a folder, and their failures handed back."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rawvid import runtime
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.plan import Plan
from rawvid.errors import RawvidError
from rawvid.files import read_json, write, write_json


@dataclass(frozen=True)
class Job:
    folder: Path

    @classmethod
    def create(cls, plan: Plan, folder: Path) -> "Job":
        keys = [stage.key for stage in plan.stages]
        write_json(folder / "job.json", {"experiment": plan.experiment.model_dump(mode="json"), "stages": keys})
        return cls(folder)

    @classmethod
    @contextmanager
    def temporary(cls, plan: Plan) -> Iterator["Job"]:
        with tempfile.TemporaryDirectory(prefix="rawvid-") as folder:
            yield cls.create(plan, Path(folder))

    def plan(self) -> Plan:
        """In the process that does the work."""
        runtime.prepare_process()
        content = read_json(self.folder / "job.json")
        plan = Plan(Experiment.model_validate(content["experiment"]))
        if [stage.key for stage in plan.stages] != content["stages"]:
            raise RawvidError("A plugin or the data changed after the run began. Run the same command again.")
        return plan

    def note_failure(self, message: str) -> None:
        with suppress(OSError):
            write(self.folder / f"failure-{uuid.uuid4().hex}.txt", message)

    def failure(self, latest: bool = False) -> str | None:
        """By default the first, which the others follow from."""
        notes = sorted(self.folder.glob("failure-*.txt"), key=lambda note: note.stat().st_mtime_ns)
        return notes[-latest].read_text() if notes else None
