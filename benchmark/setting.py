"""One condition of an experiment, with its data opened: all that planning a cell reads, and never changes."""

from dataclasses import dataclass, field, replace

from rawvid.benchmark.config.protocols import Protocol, protocol_named
from rawvid.benchmark.config.schema import Condition, Experiment
from rawvid.benchmark.datasets import Datasets
from rawvid.benchmark.stages.choice import Choice
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.errors import RawvidError, suggest


@dataclass(frozen=True)
class Setting:
    experiment: Experiment
    name: str
    condition: Condition
    protocol: Protocol
    camera: PreparedFootage
    datasets: Datasets
    choices: dict[str, Choice] = field(default_factory=dict)
    """Of each tuned column, so that all its seeds share one."""

    @property
    def label(self) -> str:
        return self.condition.label or self.name

    def title(self, text: str, seed: int) -> str:
        return f"{self.label}, {text}" + (f", seed {seed}" if len(self.experiment.seeds) > 1 else "")

    def dataset(self, role: str, method: str) -> PreparedFootage:
        """The condition's `synthetic` or `external` data."""
        if not (settings := getattr(self.condition, role)):
            raise RawvidError(f"{method} trains on {role} data, but conditions.{self.name} names no `{role}` dataset.")
        return self.datasets.open(
            settings, self.condition.subset, self.camera.sensor("test") if role == "synthetic" else None
        )


def open_setting(experiment: Experiment, name: str, datasets: Datasets) -> Setting:
    if name not in experiment.conditions:
        raise RawvidError(f"rows: there is no condition '{name}'. {suggest(name, experiment.conditions)}")
    condition, protocol = experiment.conditions[name], protocol_named(experiment.protocol)
    camera = datasets.open(condition.camera, condition.subset)
    protocol.require_camera(condition.camera, camera.reader.stands_in)
    if protocol.scenes:
        camera = replace(camera, tested=tuple(f"scene{scene}" for scene in protocol.scenes))
    return Setting(experiment, name, condition, protocol, camera, datasets)
