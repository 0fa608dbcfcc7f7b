"""The stages that score a denoiser. Each has one part for each sequence, so every frame counts once."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

from torch import Tensor
from torchmetrics import Metric

from rawvid import runtime
from rawvid.arguments import arguments_of
from rawvid.benchmark.stages.held_out import TARGETS, HeldOutScore
from rawvid.benchmark.stages.predict import Prediction
from rawvid.datamodules.pipeline.prepare import StoreStage
from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.files import digest, read_json, write_json
from rawvid.live_hash import describe
from rawvid.models.inference import flops_per_pixel
from rawvid.models.predictor import Predictor
from rawvid.models.scoring import score_clip
from rawvid.plugins import Plugin
from rawvid.source_hash import source_hash
from rawvid.stage import Cost, Stage


def built_metrics(metrics: Mapping[str, Plugin[Metric]]) -> dict[str, Metric]:
    """A metric that asks for the data's range, and is not given one, gets 1."""
    return {
        name: plugin.build(
            **({} if "data_range" in plugin.given or plugin.instance is not None else {"data_range": 1.0})
        )
        for name, plugin in metrics.items()
    }


_FLOPS: dict[str, float] = {}


def _flops_per_pixel(model: Predictor, channels: int) -> float:
    """Counting is slow, and most columns and all seeds share an architecture."""
    parts = [model.net] if model.predicts_plainly else [model.net, model.objective]
    key = digest(
        [channels, model.cfa, [(source_hash(type(x)), type(x).__name__, describe(arguments_of(x))) for x in parts]]
    )
    if key not in _FLOPS:
        _FLOPS[key] = flops_per_pixel(model, channels)
    return _FLOPS[key]


class _SequenceScores(Stage):
    runs_network = True
    basis: str
    """What a choice by these scores rests on, for the table."""

    def result(self) -> list[dict[str, Any]]:
        return [read_json(self.folder / f"{part}.json") for part in range(self.parts)]


class Score(_SequenceScores):
    """Against ground truth, by the protocol's metrics and the experiment's own; of each clip's first `frames`."""

    kind = "score"
    basis = "PSNR on the validation clips"

    def __init__(
        self,
        prediction: Prediction,
        clean: StoreStage,
        metrics: Mapping[str, Plugin[Metric]],
        frames: int | None = None,
    ) -> None:
        inputs, added = prediction.inputs, {name: metric.identity for name, metric in metrics.items()}
        settings = [prediction.identity, prediction.protocol.scoring_identity, source_hash(score_clip), added, frames]
        super().__init__(
            inputs.cache, f"{prediction.title}: score", settings, [*prediction.parents, clean], inputs.parts
        )
        self.prediction, self.clean, self.metrics, self.frames = prediction, clean, metrics, frames

    @cached_property
    def _opened(self) -> tuple[Callable[[int], Predictor], FrameStore, FrameStore, dict[str, Metric]]:
        metrics = self.prediction.protocol.metrics() | built_metrics(self.metrics)
        return self.prediction.model.for_each_clip(), self.prediction.inputs.open(), self.clean.open(), metrics

    def run(self, part: int) -> None:
        (model_of, inputs, clean, metrics), protocol = self._opened, self.prediction.protocol
        model, clip, seconds = model_of(part), self.prediction.clip(inputs, part, clean), 0.0
        clip = replace(clip, shape=(min(clip.shape[0], self.frames or clip.shape[0]), *clip.shape[1:]))

        def timed_outputs() -> Iterator[Tensor]:
            nonlocal seconds
            start = time.perf_counter()
            for output in self.prediction.outputs(model, clip, lambda fraction: self.report(part, fraction)):
                seconds += time.perf_counter() - start
                yield protocol.adjust_output(output, clean.clips[part].sensor)
                start = time.perf_counter()

        means = score_clip(timed_outputs(), clip, metrics, model.runs_on)
        if not protocol.temporal:
            means.pop("temporal_psnr", None)
        length, channels, height, width = clip.shape
        scores = {"name": clip.name, "frames": length} | {key: x for key, x in means.items() if math.isfinite(x)}
        work: dict[str, Any] = {"seconds": seconds, "pixels": length * height * width, "hardware": runtime.hardware()}
        if part == 0 and not self.frames:
            used = model.net if model.predicts_plainly else model
            work["flops_per_pixel"] = _flops_per_pixel(model, channels)
            work["parameters"] = sum(parameter.numel() for parameter in used.parameters())
        write_json(self.folder / f"{part}.json", {"scores": scores, "work": work})

    def mean(self) -> float:
        return fmean(part["scores"]["psnr"] for part in self.result())

    def estimate(self) -> Cost:
        inputs = self.prediction.inputs
        share = sum(min(length, self.frames or length) for length in inputs.lengths) / sum(inputs.lengths)
        return Cost(self.prediction.model.seconds_for(inputs) * share)


class HeldOut(_SequenceScores):
    """Without ground truth."""

    kind = "held-out"
    basis = "the held-out score on the training clips, as there are no validation clips with ground truth"

    def __init__(self, prediction: Prediction, rest: StoreStage | None = None) -> None:
        label, inputs = f"{prediction.title}: held-out score", prediction.inputs
        settings = [prediction.model.identity, source_hash(HeldOutScore), prediction.protocol.guarded]
        super().__init__(inputs.cache, label, settings, [*prediction.parents, rest], inputs.parts)
        self.prediction, self.rest = prediction, rest

    @cached_property
    def _opened(self) -> tuple[Callable[[int], Predictor], HeldOutScore]:
        rest = self.rest.open() if self.rest else None
        score = HeldOutScore(self.prediction.inputs.open(), guarded=self.prediction.protocol.guarded, rest=rest)
        return self.prediction.model.for_each_clip(), score

    def run(self, part: int) -> None:
        model_of, score = self._opened
        info = score.store.clips[part]
        psnr, uncertainty = score.with_uncertainty(model_of(part), part)
        scores = {"name": info.name, "frames": info.shape[0], "held_out_psnr": psnr}
        scores |= {"held_out_uncertainty": uncertainty, "held_out_estimator": score.estimator(part)}
        write_json(self.folder / f"{part}.json", scores)

    def mean(self) -> float:
        return fmean(part["held_out_psnr"] for part in self.result())

    def estimate(self) -> Cost:
        inputs = self.prediction.inputs
        share = min(1, TARGETS * self.parts / sum(inputs.lengths))
        # Two passes, and a window on its own costs about twice a streamed one.
        return Cost(4 * self.prediction.model.seconds_for(inputs) * share)
