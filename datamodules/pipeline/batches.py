"""From stores to batches: exactly what an objective needs, with real or synthetic noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rawvid.batch import Batch, Needs, per_sample
from rawvid.datamodules.pipeline.calibration import NoiseFit, Range
from rawvid.datamodules.pipeline.crops import CropDataset
from rawvid.datamodules.pipeline.motion import Motion
from rawvid.datamodules.pipeline.prepare import StoreStage
from rawvid.plugins import Plugin
from rawvid.sensor.noise import NoiseModel
from rawvid.sensor.unprocess import match_range
from rawvid.stage import Stage


@dataclass(frozen=True)
class BatchBuilder:
    """If `synthetic`, `inputs` are clean frames, and get fresh noise of the fitted model on the device."""

    needs: Needs
    window: int
    cfa: str | None
    inputs: StoreStage
    noise_model: Plugin[NoiseModel]
    synthetic: bool = False
    clean: StoreStage | None = None
    motion: Motion | None = None
    noise_fit: NoiseFit | None = None
    ranges: tuple[Range, Range] | None = None
    """Of the inputs, and of the camera that they should match."""

    @property
    def stages(self) -> list[Stage]:
        stages = (self.inputs, self.clean, self.motion, self.noise_fit, *(self.ranges or ()))
        return [stage for stage in stages if stage]

    @property
    def identity(self) -> Any:
        noise = self.noise_model.identity if self.noise_fit else None
        return [self.needs, self.window, self.cfa, self.synthetic, noise, [stage.key for stage in self.stages]]

    def windows(self, crop: int, seed: int) -> CropDataset:
        inputs, clean, motion = (stage.open() if stage else None for stage in (self.inputs, self.clean, self.motion))
        assert inputs
        offsets, span = self.needs.frame_offsets(self.window), self.needs.span(self.window)
        return CropDataset(
            inputs, clean, motion, offsets, span, self.cfa, crop, seed, self.motion.stride if self.motion else 1
        )

    def require_finite(self) -> None:
        for stage in filter(None, (self.inputs, self.clean)):
            stage.open().require_finite()

    @cached_property
    def _fitted(self) -> NoiseModel:
        assert self.noise_fit
        fit = self.noise_fit.result()
        return self.noise_model.build(a=fit["a"], b=fit["b"])

    @cached_property
    def _tone(self) -> tuple[float, float]:
        return match_range(self.ranges[0].result(), self.ranges[1].result()) if self.ranges else (1.0, 0.0)

    def assemble(self, samples: dict[str, Any]) -> Batch:
        """Collated samples of `windows`, already on the device, as a batch."""
        served: dict[str, Any] = {name: samples[name] for name in ("clean", "flow", "mask") if name in samples}
        offsets = self.needs.frame_offsets(self.window)
        batch = Batch(
            samples["inputs"],
            offsets,
            self.cfa,
            list(map(int, samples["index"])),
            list(map(int, samples["seed"])),
            served,
        )
        if self.needs.noise_model:
            served["noise_model"] = self._fitted
        if not self.synthetic:
            return batch
        slope, offset = self._tone
        if "clean" in served:
            served["clean"] = (served["clean"] * slope + offset).clamp(0, 1)
        return replace(batch, noisy=per_sample(batch.seeds, (batch.noisy * slope + offset).clamp(0, 1), self._fitted))
