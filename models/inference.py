"""The one way from a noisy clip to its denoised frames: any length and size, in bounded memory.

Scoring, `denoise`, `Trainer.test`, `Trainer.predict` and teachers all come through `denoise_clip`.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from rawvid import accelerator, runtime
from rawvid.clip import NoisyClip
from rawvid.errors import RawvidError
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone, ClipBackbone
from rawvid.models.padding import Edges, padded_frames, padded_indices
from rawvid.models.predictor import Predictor
from rawvid.models.tiling import SMALLEST_TILE, Region, crop, grown, relative, side_within, tiles, usual_side, whole
from rawvid.sensor.bayer import phase
from rawvid.sensor.levels import keep_levels
from rawvid.sensor.neighbour_flow import Flow
from rawvid.sensor.noise_curve import NoiseCurve

CHUNK_VALUES = 100_000_000
_CHUNK_VALUES_WITH_STATE = 25_000_000
"""Flow and state take a dozen floats more for each value."""
_CHUNK_FRAMES = 24


@dataclass(frozen=True)
class Inference:
    edges: Edges | None = None
    """In place of the backbone's own."""
    half: torch.dtype | None = None
    """Runs the network in mixed precision."""
    keep_levels: bool = False
    """Restores the input's local means and blown highlights. That hides a method's colour shifts from a score."""
    tile: int | None = None
    """Pixels on a side. By default, on a GPU, as its free memory allows."""
    chunk: int | None = None
    """Frames at a time."""
    flow_ahead: bool | None = None
    """Computes the next chunk's flow in a thread while the network runs. By default on a GPU, which would else wait."""


_USUAL = Inference()


@dataclass
class _Chunk:
    """Frames (T, C, H, W) as the network should get them, of which `count` are to be denoised."""

    frames: Tensor
    count: int
    noise: NoiseCurve | None
    flow: Flow | None

    def part(self, channels: slice, region: Region, device: torch.device) -> "_Chunk":
        flow = self.flow and self.flow.each(lambda x: crop(x, region).to(device))
        return replace(self, frames=crop(self.frames[:, channels], region).to(device), flow=flow)


@dataclass
class _Pass:
    """One model's way through one clip. Regions count in the shifted frames that the network gets."""

    model: Predictor
    clip: NoisyClip
    settings: Inference
    states: dict[int, Any] = field(default_factory=dict)
    """Of each tile."""

    def __post_init__(self) -> None:
        clip, channels = self.clip, self.clip.shape[1]
        if self.model.channels not in (None, 1, channels):
            raise RawvidError(
                f"{clip.name}: has {channels} channel(s), but the network takes {self.model.channels}. Use another."
            )
        self.cfa = self.model.pattern_for(clip.cfa)
        self.model, step = self.model.for_pattern(self.cfa), self.model.channels or channels
        self.net, self.objective = self.model.net, self.model.objective
        self.top, self.left = phase(clip.cfa, self.cfa) if clip.cfa and self.cfa else (0, 0)
        self.size = clip.shape[2] + self.top, clip.shape[3] + self.left
        self.channel_groups = [slice(first, first + step) for first in range(0, channels, step)]
        self.noise = clip.noise_curve() if self.net.takes_noise else None
        self.own_predict = type(self.objective).predict is not Objective.predict
        self.carries_state = self.net.clip_to_clip and self.model.predicts_plainly
        # An objective's own `predict` would have flow estimated for each tile apart.
        tiled = self.net.reach is not None and not (self.own_predict and self.net.takes_flow)
        self.reach = (self.net.reach or 0) + self.objective.reach if tiled else max(self.size)
        self.tile, device = self.settings.tile, self.model.runs_on
        if not self.tile and device.type != "cpu":
            self.tile = side_within(accelerator.free_bytes(device) // runtime.jobs_per_gpu(), self.reach * tiled)

    def shifted(self, region: Region) -> Region:
        return relative(region, (slice(-self.top, None), slice(-self.left, None)))

    def seen_for(self, region: Region) -> Region:
        return grown(region, self.reach, math.lcm(2, self.net.alignment), self.size)

    def given(self, noise: NoiseCurve | None) -> Any:
        return self.model.given(self.cfa, noise, self.settings.half, self.tile)

    def _read(self, indices: Sequence[int]) -> Tensor:
        return padded_frames(self.clip.read(indices), (self.left, 0, self.top, 0), self.net.blind)

    def _numbers(self, start: int, count: int, consecutive: bool) -> tuple[Sequence[int], int]:
        """The frames that a chunk needs, and how many of the first only serve the flow."""
        length, reach = self.clip.shape[0], self.net.window // 2
        if consecutive:
            earlier = int(self.net.takes_flow and start > 0)
            return range(start - earlier, min(length, start + count + cast(ClipBackbone, self.net).lookahead)), earlier
        edges = self.settings.edges or self.net.edges
        return padded_indices(start - reach, start + count + reach, length, edges, self.net.window), 0

    def fetch(self, start: int, count: int, consecutive: bool, pool: Executor | None = None) -> Callable[[], _Chunk]:
        """Reads a chunk's frames, and returns what finishes it. A `pool` sets about its flow meanwhile."""
        indices, earlier = self._numbers(start, count, consecutive)
        frames, noise = self._read(indices), self.noise and self.noise.at(indices)
        wants_flow = self.net.takes_flow and not self.own_predict
        # A backbone's own estimate may use the network, which is busy.
        plain = type(self.net).estimate_flow is Backbone.estimate_flow
        begun = pool.submit(self.net.estimate_flow, frames[None], noise) if pool and wants_flow and plain else None

        def finish() -> _Chunk:
            flow = None
            if wants_flow:
                with self.given(noise):
                    flow = begun.result() if begun else self.net.estimate_flow(frames[None], noise)
                flow = flow.each(lambda x: x[:, earlier:])
            return _Chunk(frames[earlier:], count, self.noise and self.noise.at(indices[earlier:]), flow)

        return finish

    def chunks(self, spans: Sequence[tuple[int, int]]) -> Iterator[_Chunk]:
        """For each first frame and count."""
        ahead = self.model.runs_on.type != "cpu" if self.settings.flow_ahead is None else self.settings.flow_ahead
        with ThreadPoolExecutor(1) if ahead and self.net.takes_flow else nullcontext() as pool:
            waiting: deque[Callable[[], _Chunk]] = deque()
            for start, count in spans:
                waiting.append(self.fetch(start, count, self.carries_state, pool))
                if len(waiting) > bool(pool):
                    yield waiting.popleft()()
            if waiting:
                yield waiting.pop()()

    def _window_outputs(self, chunk: _Chunk, region: Region) -> Iterator[Tensor]:
        net, needed = self.net, grown(region, self.objective.reach, 2, chunk.frames.shape)
        streamed = net.stream(chunk.frames, needed, chunk.noise, chunk.flow)
        for start in range(chunk.count):
            window = chunk.frames[None, start : start + net.window]
            with self.given(chunk.noise and chunk.noise.at(range(start, start + net.window))):
                if self.own_predict:
                    output = crop(self.model(window), needed)
                else:
                    output = self.objective.refine(next(streamed)[None].to(window.dtype), crop(window, needed))
            yield crop(output[0], relative(region, needed))

    def _clip_outputs(self, chunk: _Chunk, region: Region, tile: int) -> Iterator[Tensor]:
        with self.given(chunk.noise):
            outputs, self.states[tile] = cast(ClipBackbone, self.net).advance(
                chunk.frames[None], self.states.get(tile), chunk.count, chunk.noise, chunk.flow
            )
        return iter(crop(outputs[0], region))

    @torch.no_grad()
    def denoise(self, chunk: _Chunk, region: Region, on_progress: Callable[[float], None]) -> Tensor:
        """`region` of these frames (count, C, h, w), on the CPU. If a GPU runs out of memory, the tiles are halved."""
        states = self.states
        while True:
            self.states = dict(states)
            try:
                return self._denoise_tiles(chunk, region, on_progress)
            except RuntimeError as error:
                side = min(self.tile or usual_side(self.reach, on_cpu=True), max(self.size))
                bound_to_tiles = bool(states) and self.reach < max(self.size)
                if "out of memory" not in str(error) or side <= SMALLEST_TILE or bound_to_tiles:
                    raise
                self.tile = max(SMALLEST_TILE, side // 2)

    def _denoise_tiles(self, chunk: _Chunk, region: Region, on_progress: Callable[[float], None]) -> Tensor:
        count, side = chunk.count, self.tile or usual_side(self.reach, on_cpu=True)
        pieces = list(product(self.channel_groups, tiles(region, side) if self.reach < max(self.size) else [region]))
        outputs = torch.empty(count, self.clip.shape[1], *(span.stop - span.start for span in region))
        for number, (channels, tile) in enumerate(pieces):
            seen = self.seen_for(tile)
            part, wanted = chunk.part(channels, seen, self.model.runs_on), relative(tile, seen)
            made = (
                self._clip_outputs(part, wanted, number) if self.carries_state else self._window_outputs(part, wanted)
            )
            for place, output in enumerate(made):
                if not output.sum().isfinite():
                    raise RawvidError("The denoiser gave NaN or infinity. Train it again, or use another checkpoint.")
                crop(outputs[place, channels], relative(tile, region)).copy_(output)
                on_progress(count * (number + (place + 1) / count) / len(pieces))
        return outputs


def denoise_clip(
    model: Predictor,
    clip: NoisyClip,
    settings: Inference = _USUAL,
    frames: range | None = None,
    region: Region | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Iterator[Tensor]:
    """Yield the denoised `frames` (C, H, W), normalised and on the CPU, or just a `region` of each.

    A mosaic is shifted to the pattern that the network was trained on, and a one-channel network takes RGB a
    channel at a time. Tiles give what whole frames would.
    """
    run, length = _Pass(model, clip, settings), clip.shape[0]
    frames, region = range(length) if frames is None else frames, region or whole(clip.shape)
    computed = whole(clip.shape) if settings.keep_levels else region
    values = _CHUNK_VALUES_WITH_STATE if run.carries_state and run.net.takes_flow else CHUNK_VALUES
    most = settings.chunk or min(max(1, values // math.prod(clip.shape[1:])), _CHUNK_FRAMES)
    # State must be built up from the first frame, in the same chunks whichever frames are wanted.
    first, last = (0, length) if run.carries_state else (frames.start, frames.stop)
    spans = [(start, min(most, last - start)) for start in range(first, frames.stop, most)]
    chunks = run.chunks(spans)
    for start, count in spans:

        def report(done: float, start: int = start) -> None:
            on_progress((start + done) / length)

        outputs = run.denoise(next(chunks), run.shifted(computed), report)
        for index in range(max(start, frames.start), min(start + count, frames.stop)):
            output = outputs[index - start].clone()
            if settings.keep_levels:
                keep_levels(output.numpy(), clip.read([index])[0].numpy(), clip.cfa)
            yield crop(output, relative(region, computed))
        del outputs  # before the next chunk is made


@torch.no_grad()
def explain_frame(
    model: Predictor, clip: NoisyClip, settings: Inference, index: int, region: Region
) -> dict[str, Tensor]:
    """The objective's own maps (C, h, w) for a region of one frame."""
    if type(model.objective).explain is Objective.explain:
        return {}
    run = _Pass(model, clip, settings)
    seen = run.seen_for(region := run.shifted(region))
    chunk = run.fetch(index, 1, consecutive=False)().part(run.channel_groups[0], seen, model.runs_on)
    with run.given(chunk.noise):
        maps = run.objective.explain(run.net, chunk.frames[None])
    return {name: crop(values[0], relative(region, seen)).cpu().clone() for name, values in maps.items()}


def made_up_clip(shape: Sequence[int], cfa: str | None) -> NoisyClip:
    """Grey noise (T, C, H, W), for trying and timing a model."""
    frames = 0.3 + 0.02 * torch.randn(*shape, generator=torch.Generator().manual_seed(0))
    return NoisyClip.of(frames, cfa, NoiseCurve.of(1e-3, 1e-4))


def flops_per_pixel(model: Predictor, channels: int, side: int = 64) -> float:
    """Of convolutions and matrix products, for one more frame of a stream. A multiply-add counts two."""
    counts = []
    for length in (1, 2):
        # Without oneDNN, no kernel is widened with zeros to suit this CPU.
        with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(False, None, None, None):
            list(denoise_clip(model, made_up_clip((length, channels, side, side), model.cfa)))
        counts.append(counter.get_total_flops())
    return (counts[1] - counts[0]) / side**2
