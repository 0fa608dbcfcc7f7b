"""Denoising clips of any length and size in bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Literal

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from rawvid.errors import RawvidError
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Region
from rawvid.models.module import Denoiser

Edges = Literal["mirror", "repeat", "borrow"]
_TILE = {"cpu": 640, "cuda": 2048}
_TILE_REACHES = 4
"""A tile of fewer would spend most of its work on margins."""
_CHUNK_VALUES = 100_000_000
_CHUNK_FRAMES = 24


def padded_indices(start: int, stop: int, length: int, edges: Edges = "mirror", window: int = 1) -> list[int]:
    """Frame numbers from `start` to `stop`, with those outside the clip brought into it.

    `borrow` takes them from further in, so that no window holds a frame twice. That breaks the order of motion.
    """
    if edges == "borrow" and length >= window:
        return [index + window * ((index < 0) - (index >= length)) for index in range(start, stop)]
    if edges == "repeat" or length == 1:
        return [min(max(index, 0), length - 1) for index in range(start, stop)]
    period = 2 * (length - 1)
    return [min(index % period, -index % period) for index in range(start, stop)]


def predicts_plainly(objective: Objective) -> bool:
    """Whether the network's output is the result, so that inference needs none of the objective's code."""
    return type(objective).predict is Objective.predict and type(objective).refine is Objective.refine


def _grow(region: Region, reach: int, step: int, frames: Tensor) -> tuple[Region, Region]:
    """`region` with a margin, from and to multiples of `step` within `frames`, and where `region` lies in that."""
    rows, columns = (
        slice(max(0, (span.start - reach) // step * step), min(size, -(-(span.stop + reach) // step) * step))
        for span, size in zip(region, frames.shape[-2:], strict=True)
    )
    within = (slice(s.start - m.start, s.stop - m.start) for s, m in zip(region, (rows, columns), strict=True))
    return (rows, columns), (next(within), next(within))


def with_margin(model: Denoiser, frames: Tensor, region: Region) -> tuple[Tensor, Region]:
    """The part of `frames` that `region`'s output depends on, and where `region` lies within it."""
    if model.net.reach is None:
        return frames, region
    (rows, columns), within = _grow(region, model.net.reach + model.objective.reach, model.net.alignment, frames)
    return frames[..., rows, columns], within


@torch.no_grad()
def denoise_region(model: Denoiser, frames: Tensor, region: Region) -> Iterator[Tensor]:
    """`region` of the output (C, h, w), on the CPU, for each whole window of `frames` (T, C, H, W)."""
    net, objective = model.net, model.objective
    seen, within = with_margin(model, frames, region)
    seen = seen.to(model.device)
    windows = (seen[None, start : start + net.window] for start in range(len(seen) - net.window + 1))
    if type(objective).predict is Objective.predict:
        needed, within = _grow(within, objective.reach, 2, seen)
        outputs = (
            objective.refine(output[None].float(), window[..., needed[0], needed[1]])
            for output, window in zip(net.stream(seen, needed), windows, strict=True)
        )
    else:
        outputs = (model(window) for window in windows)
    for output in outputs:
        yield output[0, :, within[0], within[1]].float().cpu()


def _tiles(size: int, most: int) -> list[slice]:
    """Equal spans: a sliver at the end would pay for a whole margin."""
    side = -(-size // -(-size // most))
    return [slice(start, min(start + side, size)) for start in range(0, size, side)]


def denoise_windows(
    model: Denoiser,
    frames: Tensor,
    tile: int | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
    by_channel: bool = False,
) -> Tensor:
    """The output (N, C, H, W) for each whole window of `frames`, in tiles, as whole frames would give it."""
    length, channels, height, width = frames.shape
    reach = model.net.reach
    most = max(height, width) if reach is None else tile or max(_TILE[model.device.type], _TILE_REACHES * reach)
    groups = [slice(channel, channel + 1) for channel in range(channels)] if by_channel else [slice(None)]
    pieces = list(product(groups, _tiles(height, most), _tiles(width, most)))
    outputs = torch.empty(length - model.net.window + 1, channels, height, width)
    for number, (group, rows, columns) in enumerate(pieces):
        for place, output in enumerate(denoise_region(model, frames[:, group], (rows, columns))):
            if not output.sum().isfinite():
                raise RawvidError("The denoiser gave NaN or infinity. Train it again, or use another checkpoint.")
            outputs[place, group, rows, columns] = output
            on_progress((number + (place + 1) / len(outputs)) / len(pieces))
    return outputs


def denoise_clip(
    model: Denoiser,
    read: Callable[[Sequence[int]], Tensor],
    shape: Sequence[int],
    edges: Edges = "mirror",
    tile: int | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
    by_channel: bool = False,
    first: int = 0,
    half: torch.dtype | None = None,
) -> Iterator[Tensor]:
    """Yield each denoised frame (C, H, W), from `first` on, of a clip of `shape` (T, C, H, W).

    `read` gives frames by number, a chunk at a time. `by_channel` runs a one-channel network on each channel.
    `half` runs the network in mixed precision.
    """
    length, reach = shape[0], model.net.window // 2
    chunk = min(max(1, _CHUNK_VALUES // math.prod(shape[1:])), _CHUNK_FRAMES)
    for start in range(first, length, chunk):
        count = min(chunk, length - start)

        def report(fraction: float, start: int = start, count: int = count) -> None:
            on_progress((start + count * fraction) / length)

        indices = padded_indices(start - reach, start + count + reach, length, edges, model.net.window)
        with model.net.computing_in(model.device.type, half):
            outputs = denoise_windows(model, read(indices), tile, report, by_channel)
        yield from (output.clone() for output in outputs)
        del outputs  # before the next chunk is made


def flops_per_pixel(model: Denoiser, channels: int, side: int = 64) -> float:
    """Of convolutions and matrix products, for one more frame of a stream. A multiply-add counts two."""
    outputs = denoise_region(model, torch.zeros(model.net.window + 1, channels, side, side), (slice(0, side),) * 2)
    next(outputs)
    with FlopCounterMode(display=False) as counter:
        next(outputs)
    return counter.get_total_flops() / side**2
