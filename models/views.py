"""The mean of a clip's denoised mirror images. A network errs differently on each, so the mean errs less."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from rawvid.clip import NoisyClip
from rawvid.models.inference import CHUNK_VALUES, Inference, denoise_clip
from rawvid.models.padding import padded_frames
from rawvid.models.predictor import Predictor
from rawvid.shared_progress import Progress, split_progress

_VIEWS = (((), False), ((-2, -1), True), ((-1,), False), ((-2,), True))
"""The axes to mirror, and whether time runs backward."""
MOST_VIEWS = len(_VIEWS)
_SHORTEST_RUN, _LONGEST_RUN = 4, 48
_MARGIN = 6
"""Frames on each side of a run, in which a network's state builds up."""


def _mirrored(clip: NoisyClip, axes: tuple[int, ...], blind: bool) -> NoisyClip:
    """A side of even length gains a pixel first, so that a mosaic keeps its pattern."""
    length, channels, height, width = clip.shape
    below, right = (int(axis in axes and clip.shape[axis] % 2 == 0) for axis in (-2, -1))

    def read(indices: Sequence[int]) -> Tensor:
        return padded_frames(clip.read(indices), (0, right, 0, below), blind).flip(axes)

    return replace(clip, read=read, shape=(length, channels, height + below, width + right)) if axes else clip


def _rearranged(clip: NoisyClip, order: range) -> NoisyClip:
    return replace(
        clip,
        read=lambda indices: clip.read([order[index] for index in indices]),
        shape=(len(order), *clip.shape[1:]),
        noise=clip.noise and clip.noise.at(order),
    )


def _forward(model: Predictor, clip: NoisyClip, settings: Inference, first: int, report: Progress) -> Iterator[Tensor]:
    return denoise_clip(model, clip, settings, range(first, clip.shape[0]), None, report)


def _backward(model: Predictor, clip: NoisyClip, settings: Inference, first: int, report: Progress) -> Iterator[Tensor]:
    """In the clip's own order. Time is reversed within runs of frames, which bounds the memory."""
    length = clip.shape[0]
    run = min(max(CHUNK_VALUES // math.prod(clip.shape[1:]), _SHORTEST_RUN), _LONGEST_RUN)
    for start in range(first - first % run, length, run):
        stop = min(start + run, length)
        order = range(max(start - _MARGIN, 0), min(stop + _MARGIN, length))[::-1]
        wanted = range(order.index(stop - 1), order.index(max(start, first)) + 1)

        def report_run(share: float, start: int = start, stop: int = stop) -> None:
            report((start + share * (stop - start)) / length)

        outputs = list(denoise_clip(model, _rearranged(clip, order), settings, wanted, None, report_run))
        while outputs:
            yield outputs.pop()


def denoise_views(
    model: Predictor, clip: NoisyClip, settings: Inference, views: int, first: int, on_progress: Progress
) -> Iterator[Tensor]:
    """As `denoise_clip`, from frame `first` on, as the mean over that many views."""
    if views == 1:
        yield from _forward(model, clip, settings, first, on_progress)
        return
    reports, (height, width) = split_progress(on_progress, views), clip.shape[2:]

    def stream(view: int) -> Iterator[Tensor]:
        axes, backward = _VIEWS[view]
        seen, denoise = _mirrored(clip, axes, model.net.blind), _backward if backward else _forward
        for output in denoise(model, seen, settings, first, reports[view]):
            yield output.flip(axes)[..., :height, :width]

    for plain, *others in zip(*map(stream, range(views)), strict=True):
        # Where the views agree, as in a blown highlight, this leaves the value exactly as it is.
        yield plain + sum(other - plain for other in others) / views
