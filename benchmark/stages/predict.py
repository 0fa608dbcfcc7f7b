"""Stages that run a finished denoiser over frames: to score it, to picture it, or to keep its output."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from rawvid import runtime
from rawvid.benchmark.config.protocols import Protocol
from rawvid.benchmark.stages.held_out import TARGETS, HeldOutScore
from rawvid.benchmark.stages.train import Train
from rawvid.datamodules.pipeline.crops import require_same_size
from rawvid.datamodules.pipeline.prepare import StoreStage, centre
from rawvid.datamodules.pipeline.store import FrameStore, write_clip
from rawvid.errors import RawvidError
from rawvid.files import read_json, write_json
from rawvid.models.inference import (
    denoise_clip,
    denoise_region,
    flops_per_pixel,
    padded_indices,
    predicts_plainly,
    with_margin,
)
from rawvid.models.module import Denoiser
from rawvid.models.recipe import read_tensors, write_tensors
from rawvid.sensor.bayer import planes
from rawvid.sensor.description import Sensor
from rawvid.sensor.metrics import psnr, ssim
from rawvid.stage import Cost, Stage

_SSIM_WINDOW = 11


@dataclass(frozen=True)
class Source:
    """A denoiser that may not exist yet. `sketch` builds one like it, to be timed."""

    identity: Any
    load: Callable[[], Denoiser]
    sketch: Callable[[], Denoiser]
    training: Train | None = None

    def ready(self) -> Denoiser:
        return self.load().eval().to(runtime.device())

    def seconds_for(self, frames: StoreStage) -> float:
        side = 1024 if torch.cuda.is_available() else 96
        model, channels = self.sketch().eval().to(runtime.device()), frames.frame_shape[0]
        outputs = denoise_region(model, torch.rand(model.net.window + 1, channels, side, side), (slice(0, side),) * 2)
        next(outputs)
        start = time.perf_counter()
        next(outputs)
        return (time.perf_counter() - start) * frames.values / (channels * side**2)


def _outputs(
    stage: Stage, part: int, model: Denoiser, store: FrameStore, clip: int, protocol: Protocol
) -> Iterator[Tensor]:
    store.require_finite()
    return denoise_clip(
        model,
        lambda frames: protocol.adjust_input(store.read(clip, frames)),
        store.clips[clip].shape,
        protocol.edges,
        on_progress=lambda fraction: stage.report(part, fraction),
    )


class Score(Stage):
    """One part for each sequence, so every frame counts once however many processes share the work."""

    kind = "score"

    def __init__(
        self,
        label: str,
        source: Source,
        inputs: StoreStage,
        clean: StoreStage,
        clips: Sequence[int],
        protocol: Protocol,
    ) -> None:
        settings = [source.identity, protocol, list(clips)]
        super().__init__(inputs.cache, f"{label}: score", settings, [inputs, clean, source.training], len(clips))
        self.source, self.inputs, self.clean, self.clips, self.protocol = (source, inputs, clean, clips, protocol)

    @cached_property
    def _opened(self) -> tuple[Denoiser, FrameStore, FrameStore]:
        return self.source.ready(), self.inputs.open(), self.clean.open()

    def run(self, part: int) -> None:
        (model, inputs, clean), clip = self._opened, self.clips[part]
        clean.require_finite()
        require_same_size(inputs, clean, clip)
        info = inputs.clips[clip]
        if min(info.shape[2:]) < _SSIM_WINDOW * (2 if info.sensor.cfa else 1):
            raise RawvidError(
                f"{info.name}: {info.shape[3]}x{info.shape[2]} frames are too small for SSIM. Use larger ones."
            )
        scores: dict[str, list[float]] = defaultdict(list)
        seconds, previous_error, start = 0.0, None, time.perf_counter()
        for index, output in enumerate(_outputs(self, part, model, inputs, clip, self.protocol)):
            seconds += time.perf_counter() - start
            output = self.protocol.adjust_output(output.to(model.device), clean.clips[clip].sensor)
            truth = clean.read(clip, [index])[0].to(model.device)
            for name, value in self._measure(output, truth, info.sensor).items():
                scores[name].append(value.item())
            error = output - truth
            if self.protocol.temporal and previous_error is not None:
                scores["temporal_psnr"].append(psnr(error, previous_error).item())
            previous_error, start = error, time.perf_counter()
        means = {name: fmean(values) for name, values in scores.items()}
        result: dict[str, Any] = {"name": info.name, "frames": info.shape[0], **means}
        work = {
            "seconds": seconds,
            "pixels": info.shape[0] * info.shape[2] * info.shape[3],
            "hardware": runtime.hardware(),
        }
        if part == 0:
            work["flops_per_pixel"] = flops_per_pixel(model, info.shape[1])
            used = model.net if predicts_plainly(model.objective) else model
            work["parameters"] = sum(parameter.numel() for parameter in used.parameters())
        write_json(self.folder / f"{part}.json", {"scores": result, "work": work})

    def _measure(self, output: Tensor, truth: Tensor, sensor: Sensor) -> dict[str, Tensor]:
        pair = planes(output, sensor.cfa), planes(truth, sensor.cfa)
        measures = {"psnr": psnr(output, truth), "ssim": ssim(*pair, self.protocol.ssim)}
        return measures | ({"ssim_matlab": ssim(*pair, "matlab")} if self.protocol.matlab_ssim else {})

    def result(self) -> list[dict[str, Any]]:
        return [read_json(self.folder / f"{part}.json") for part in range(self.parts)]

    def estimate(self) -> Cost:
        return Cost(self.source.seconds_for(self.inputs) * self.parts / self.inputs.parts)


class HeldOut(Stage):
    kind = "held-out"

    def __init__(self, label: str, source: Source, inputs: StoreStage, clips: Sequence[int]) -> None:
        settings = [source.identity, list(clips)]
        super().__init__(inputs.cache, f"{label}: held-out score", settings, [inputs, source.training], len(clips))
        self.source, self.inputs, self.clips = source, inputs, clips

    @cached_property
    def _opened(self) -> tuple[Denoiser, HeldOutScore]:
        return self.source.ready(), HeldOutScore(self.inputs.open())

    def run(self, part: int) -> None:
        (model, score), clip = self._opened, self.clips[part]
        info = score.store.clips[clip]
        scores = {"name": info.name, "frames": info.shape[0], "held_out_psnr": score(model, clip)}
        write_json(self.folder / f"{part}.json", scores)

    def result(self) -> list[dict[str, Any]]:
        return [read_json(self.folder / f"{part}.json") for part in range(self.parts)]

    def estimate(self) -> Cost:
        # Two passes, and a window on its own costs about twice a streamed one.
        return Cost(4 * self.source.seconds_for(self.inputs) * min(1, TARGETS * self.parts / sum(self.inputs.lengths)))


class Denoise(StoreStage):
    """Keeps the output, as the input of a second denoiser or for a submission."""

    kind = "denoised"

    def __init__(self, label: str, source: Source, inputs: StoreStage, protocol: Protocol) -> None:
        super().__init__(
            inputs.cache, f"{label}: denoise", [source.identity, protocol], [inputs, source.training], inputs.parts
        )
        self.source, self.inputs, self.protocol, self.lengths = source, inputs, protocol, inputs.lengths

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.inputs.frame_shape

    @cached_property
    def _opened(self) -> tuple[Denoiser, FrameStore]:
        return self.source.ready(), self.inputs.open()

    def run(self, part: int) -> None:
        model, store = self._opened
        info = store.clips[part]
        frames = ((info.name, x.clamp(0, 1).numpy()) for x in _outputs(self, part, model, store, part, self.protocol))
        write_clip(self.folder, part, info.name, replace(info.sensor, black=0.0, white=1.0), frames)

    def estimate(self) -> Cost:
        return Cost(self.source.seconds_for(self.inputs), 4 * self.values)


class Preview(Stage):
    """The middle of a few clips' middle frames, denoised, with the objective's own maps."""

    kind = "preview"
    SIDE = 128

    def __init__(
        self, label: str, source: Source, inputs: StoreStage, clips: Sequence[int], protocol: Protocol
    ) -> None:
        settings = [source.identity, protocol, list(clips), self.SIDE]
        super().__init__(inputs.cache, f"{label}: crops", settings, [inputs, source.training], len(clips))
        self.source, self.inputs, self.clips, self.protocol = source, inputs, clips, protocol

    @torch.no_grad()
    def run(self, part: int) -> None:
        model, store, clip = self.source.ready(), self.inputs.open(), self.clips[part]
        length, _, height, width = store.clips[clip].shape
        reach = model.net.window // 2
        indices = padded_indices(length // 2 - reach, length // 2 + reach + 1, length, self.protocol.edges)
        frames = self.protocol.adjust_input(store.read(clip, indices))
        region = centre(height, self.SIDE), centre(width, self.SIDE)
        seen, within = with_margin(model, frames, region)
        maps = model.objective.explain(model.net, seen[None].to(model.device))
        crops = [*denoise_region(model, frames, region), *(x[0, :, within[0], within[1]].cpu() for x in maps.values())]
        write_tensors(
            self.folder / f"{part}.pt",
            {"crop": crops[0].clone(), "maps": dict(zip(maps, (x.clone() for x in crops[1:]), strict=True))},
        )

    def result(self, part: int) -> tuple[Tensor, dict[str, Tensor]]:
        content = read_tensors(self.folder / f"{part}.pt")
        return content["crop"], content["maps"]
