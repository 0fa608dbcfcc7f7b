"""Opening an experiment's datasets: the user's, or the sample."""

from functools import cached_property
from pathlib import Path
from typing import Any

from rawvid.benchmark.config.schema import Experiment
from rawvid.datamodules.footage import Footage, Storage
from rawvid.datamodules.frames import Clip, Split, Stream
from rawvid.datamodules.pipeline.calibration import NoiseFit
from rawvid.datamodules.pipeline.prepare import StoreStage
from rawvid.datamodules.sample.writers import WRITERS, Sample, is_sample
from rawvid.errors import RawvidError, suggest
from rawvid.files import digest
from rawvid.plugins import Plugin
from rawvid.stage import complete


class Datasets:
    """Each is searched for once."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.opened: dict[str, Footage] = {}
        components = (
            getattr(c, role) for c in experiment.conditions.values() for role in ("camera", "synthetic", "external")
        )
        names = {component["class"] for component in components if component}
        for name in experiment.roots.keys() - names:
            raise RawvidError(f"roots.{name}: this experiment has no such dataset. {suggest(name, names)}")

    def _root(self, name: str) -> Path:
        if root := self.experiment.roots.get(name, self.experiment.data):
            return root.expanduser()
        if name not in WRITERS:
            raise RawvidError(f"There is no sample of the dataset {name}. Give its folder with --data.")
        sample = Sample(self.experiment.cache, name, self.experiment.sample)
        complete([sample])
        return sample.folder / "data"

    def open(self, settings: dict[str, Any]) -> Footage:
        if digest(settings) not in self.opened:
            plugin = Plugin(settings, Footage, "datasets")
            storage = Storage(self.experiment.cache, **self.experiment.subset.model_dump())
            self.opened[digest(settings)] = plugin.build(root=self._root(plugin.name), storage=storage)
        return self.opened[digest(settings)]

    @staticmethod
    def is_sample(footage: Footage) -> bool:
        firsts = (clips[0] for clips in footage.found.values() if clips)
        return any(is_sample(frames.files[0]) for clip in firsts if (frames := clip.noisy or clip.clean))

    @cached_property
    def use_sample(self) -> bool:
        return any(map(self.is_sample, self.opened.values()))


class Denoised(Footage):
    """A camera's test split, with a denoiser's output in place of the noisy frames."""

    title = "Denoised"

    def __init__(self, camera: Footage, outputs: StoreStage) -> None:
        super().__init__(camera.root, camera.storage)
        self.camera, self.outputs, self.name = camera, outputs, camera.name

    def discover(self) -> dict[Split, list[Clip]]:
        return {"test": self.camera.clips("test")}

    def store(self, split: Split, stream: Stream) -> StoreStage:
        return self.outputs if stream == "noisy" else self.camera.store(split, stream)


class Taught(Footage):
    """A camera, with a teacher's output in place of the training split's ground truth."""

    title = "Taught"

    def __init__(self, camera: Footage, outputs: StoreStage) -> None:
        super().__init__(camera.root, camera.storage)
        self.camera, self.outputs, self.name = camera, outputs, camera.name

    def discover(self) -> dict[Split, list[Clip]]:
        return self.camera.found

    def store(self, split: Split, stream: Stream) -> StoreStage:
        return self.outputs if (split, stream) == ("train", "clean") else self.camera.store(split, stream)

    def noise_fit(self, split: Split = "train", temporal: bool = False) -> NoiseFit:
        return self.camera.noise_fit(split, temporal)
