"""A denoised clip against its ground truth."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import torch
from torch import Tensor
from torchmetrics import Metric

from rawvid.clip import NoisyClip
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.sensor.bayer import planes
from rawvid.sensor.metrics import SSIM_WINDOW, psnr


def score_frame(output: Tensor, truth: Tensor, cfa: str | None, metrics: Mapping[str, Metric]) -> dict[str, float]:
    """For one normalised frame (1, C, H, W). A mosaic goes to the metrics as its four planes."""
    scores, packed = {}, (planes(output, cfa), planes(truth, cfa))
    for name, metric in metrics.items():
        metric.sync_on_compute = metric._to_sync = False  # under DDP, each process scores clips of its own
        with reporting_plugin_errors(f"The metric {name} failed"), torch.autocast(output.device.type, enabled=False):
            metric.to(output.device).reset()
            metric.update(*(x.contiguous() for x in ((output, truth) if hasattr(metric, "takes_mosaic") else packed)))
            scores[name] = float(metric.compute())
    return scores


def score_clip(
    outputs: Iterable[Tensor], clip: NoisyClip, metrics: Mapping[str, Metric], device: torch.device
) -> dict[str, float]:
    """Each metric's mean over the frames, which are first clipped to [0, 1], and `temporal_psnr` if there are two."""
    assert clip.read_clean
    if min(clip.shape[2:]) < SSIM_WINDOW * (2 if clip.cfa else 1):
        raise RawvidError(
            f"{clip.name}: {clip.shape[3]}x{clip.shape[2]} frames are too small for SSIM. Use larger ones."
        )
    scores: dict[str, list[float]] = defaultdict(list)
    previous_error = None
    for index, frame in enumerate(outputs):
        output, truth = frame[None].to(device).clamp(0, 1), clip.read_clean([index]).to(device)
        for name, value in score_frame(output, truth, clip.cfa, metrics).items():
            scores[name].append(value)
        error = output - truth
        if previous_error is not None:
            scores["temporal_psnr"].append(psnr(error, previous_error).item())
        previous_error = error
    return {name: fmean(values) for name, values in scores.items()}
