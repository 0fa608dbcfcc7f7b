"""The base of every LightningDataModule here. A subclass only finds and decodes files."""

import copy
import signal
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from rawvid import interruption
from rawvid.batch import Batch, Needs
from rawvid.datamodules.frames import Clip, Frames, Split, Stream
from rawvid.datamodules.pipeline.batches import BatchBuilder
from rawvid.datamodules.pipeline.calibration import NoiseFit, PonomarenkoFit, Range
from rawvid.datamodules.pipeline.crops import StepSampler
from rawvid.datamodules.pipeline.motion import Motion
from rawvid.datamodules.pipeline.prepare import Prepare, StoreStage
from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.errors import RawvidError
from rawvid.plugins import Plugin
from rawvid.sensor.description import Sensor
from rawvid.sensor.flow import FlowMethod
from rawvid.sensor.noise import NoiseModel
from rawvid.stage import Stage, complete, default_cache, pending

_VALIDATION_CROPS = 16
_WITH_GROUND_TRUTH = Needs(clean=True)


@dataclass(frozen=True)
class Storage:
    """Where prepared frames go, and how much of each split to keep."""

    cache: Path = field(default_factory=default_cache)
    clips: int | None = None
    frames: int | None = None
    size: int | None = None
    """The side of a central crop."""


@dataclass(frozen=True)
class Serving:
    """How a datamodule serves batches. See `Footage.serving`."""

    needs: Needs = _WITH_GROUND_TRUTH
    window: int = 5
    crop: int = 64
    batch: int = 8
    """Over all processes."""
    seed: int = 0
    workers: int = 0
    steps_per_epoch: int = 1000
    split: Split = "train"
    like: "Footage | None" = None
    """Serve this dataset's clean frames with that camera's pattern and fitted noise."""
    match_range: bool = True
    noise_model: str | dict[str, Any] = "gaussian"
    flow: FlowMethod = "tvl1"
    pixels: int | None = None
    """How many the whole training reads, if known. It spares flow that would never be read."""


def _leave_signals_to_the_trainer(_worker: int) -> None:
    """torchrun and Slurm signal every process, and a loader that died of it would fail the step before the save."""
    for number in interruption.SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class Footage(LightningDataModule):
    title: ClassVar[str]
    source: ClassVar[str]
    """What to download, and where."""
    name: str
    takes_submissions = False

    def __init__(self, root: Path | str, storage: Storage | None = None) -> None:
        super().__init__()
        self.root, self.storage, self.settings = Path(root).expanduser(), storage or Storage(), Serving()
        self.name = self.title
        self._restored_step = 0
        self._stores: dict[tuple[Split, Stream], StoreStage] = {}

    def discover(self) -> dict[Split, list[Clip]]:
        """Every clip below `root`, in a fixed order."""
        raise NotImplementedError

    def write_submission(self, denoised: FrameStore, folder: Path) -> None:
        """If `takes_submissions`: write denoised test frames as this dataset's evaluation server wants them."""
        raise NotImplementedError

    def in_colours_of(self, sensor: Sensor) -> "Footage":
        """These clean frames as a mosaic, grey or RGB, to stand in for that camera's."""
        return self

    @cached_property
    def found(self) -> dict[Split, list[Clip]]:
        return self.discover()

    def clips(self, split: Split) -> list[Clip]:
        """The clips of a split that `storage` keeps."""
        clips = self.found.get(split)
        if not clips:
            raise RawvidError(f"{self.root}: no {self.name} {split} sequences were found. Download {self.source}")

        def shorten(frames: Frames | None) -> Frames | None:
            return frames and replace(frames, files=frames.files[: self.storage.frames])

        return [Clip(clip.name, shorten(clip.noisy), shorten(clip.clean)) for clip in clips[: self.storage.clips]]

    def is_whole(self, split: Split, stored: FrameStore) -> bool:
        """Whether `storage` kept every noisy frame of a split, uncropped."""
        streams = [clip.noisy for clip in self.found[split] if clip.noisy]
        return len(streams) == len(stored.clips) and all(
            len(frames.files) == clip.shape[0]
            and (self.storage.size not in clip.shape[2:] or frames.decode(0).shape == clip.shape[1:])
            for frames, clip in zip(streams, stored.clips, strict=True)
        )

    def has(self, split: Split, stream: Stream) -> bool:
        return bool(self.found.get(split)) and all(getattr(clip, stream) for clip in self.clips(split))

    def sensor(self, split: Split) -> Sensor:
        clip = self.clips(split)[0]
        frames = clip.noisy or clip.clean
        assert frames
        return frames.sensor

    def store(self, split: Split, stream: Stream) -> StoreStage:
        if (split, stream) not in self._stores:
            streams = {clip.name: getattr(clip, stream) for clip in self.clips(split)}
            if lacking := [name for name, frames in streams.items() if frames is None]:
                raise RawvidError(
                    f"{self.root}: {self.name} {split} sequence {lacking[0]} has no {stream} frames, and they are "
                    f"needed here. Choose a method that does without, or download {self.source}"
                )
            label = f"{self.name}: {stream} {split} frames"
            self._stores[split, stream] = Prepare(self.storage.cache, label, streams, self.storage.size)
        return self._stores[split, stream]

    def noise_fit(self, split: Split = "train", temporal: bool = False) -> NoiseFit:
        return PonomarenkoFit(self.store(split, "noisy"), self.name, temporal)

    def serving(self, needs: Needs, **settings: Any) -> Self:
        """A copy that serves `needs`, with any field of `Serving` changed."""
        served = copy.copy(self)
        served.settings = Serving(needs, **settings)
        served.__dict__ = {name: value for name, value in vars(served).items() if name not in ("feed", "validation")}
        return served

    def _too_short(self, split: Split, frames: int) -> list[str]:
        streams = ((clip.name, clip.noisy or clip.clean) for clip in self.clips(split))
        return [
            f"{stream.files[0].parent}: sequence {name} has {len(stream.files)} frame(s), but training needs {frames}"
            for name, stream in streams
            if stream and len(stream.files) < frames
        ]

    @cached_property
    def feed(self) -> BatchBuilder:
        """The training data. Needs that it cannot meet are refused here, before any work."""
        settings, split = self.settings, self.settings.split
        needs, like, span = settings.needs, settings.like, settings.needs.span(settings.window)
        if problems := self._too_short(split, sum(span) + 1):
            raise RawvidError(f"{problems[0]} in a row. Supply the whole sequence, or remove it.")
        if split == "test" and needs.clean:
            raise RawvidError("It needs clean frames, and the test split's are for scoring only. Give it other `data`.")
        if like and needs.flow_from is not None:
            raise RawvidError("Optical flow is estimated on recorded noisy frames. Train this method on `data: real`.")
        inputs = self.store(split, "clean" if like else "noisy")
        motion = ranges = None
        if needs.flow_from is not None:
            motion = Motion(inputs, self.name, needs.flow_from, span, settings.flow, settings.pixels)
        if like and settings.match_range:
            ranges = Range(inputs, self.name, noisy=False), Range(like.store("train", "noisy"), like.name, noisy=True)
        return BatchBuilder(
            needs,
            settings.window,
            (like or self).sensor(split).cfa,
            inputs,
            Plugin(settings.noise_model, NoiseModel, "noise_models"),
            synthetic=like is not None,
            clean=self.store(split, "clean") if needs.clean else None,
            motion=motion,
            noise_fit=(like or self).noise_fit(split, temporal=not like) if like or needs.noise_model else None,
            ranges=ranges,
        )

    @cached_property
    def validation(self) -> BatchBuilder | None:
        """Crops of the camera's validation split, where it has one. They draw curves and choose nothing."""
        camera, window = self.settings.like or self, self.settings.window
        if not (camera.has("val", "noisy") and camera.has("val", "clean")) or camera._too_short("val", window):
            return None
        noisy, clean = camera.store("val", "noisy"), camera.store("val", "clean")
        return BatchBuilder(_WITH_GROUND_TRUTH, window, self.feed.cfa, noisy, self.feed.noise_model, clean=clean)

    @property
    def stages(self) -> list[Stage]:
        return self.feed.stages + (self.validation.stages if self.validation else [])

    def prepare_data(self) -> None:
        complete(pending(self.stages))

    def _step(self) -> int:
        trainer = self.trainer
        return max(self._restored_step, trainer.global_step * trainer.accumulate_grad_batches if trainer else 0)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self._step()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored_step = state_dict["step"]

    def train_dataloader(self) -> DataLoader[Any]:
        settings, trainer = self.settings, self.trainer
        rank, world = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        self.feed.require_finite()
        return DataLoader(
            self.feed.windows(settings.crop, settings.seed),
            sampler=StepSampler(self._step, settings.steps_per_epoch, settings.batch, rank, world),
            batch_size=settings.batch // world,
            num_workers=settings.workers,
            worker_init_fn=_leave_signals_to_the_trainer,
            pin_memory=trainer is not None and trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The same few crops in every process and for every seed."""
        if not self.validation:
            return []
        sampler = StepSampler(int, 1, _VALIDATION_CROPS, 0, 1)
        return DataLoader(self.validation.windows(self.settings.crop, 0), _VALIDATION_CROPS, sampler=sampler)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return batch | {name: batch[name].tolist() for name in ("index", "seed")}

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Batch:
        validating = self.trainer is not None and (self.trainer.validating or self.trainer.sanity_checking)
        return (self.validation if validating and self.validation else self.feed).assemble(batch)
