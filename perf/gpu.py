"""What only a GPU makes worthwhile: compiling, CUDA graphs, and 1080p in real time."""

from collections.abc import Iterator
from functools import partial

import torch

from perf.bench import Bench, Figure, seconds
from perf.sides import Side, resident_batch, seconds_a_step, stream
from rawvid import runtime
from rawvid.losses.objective import Objective
from rawvid.models.module import Denoiser
from rawvid.models.plain_unet import PlainUNet
from rawvid.models.udvd import UDVD

_MODES = {"compile": "default", "cuda_graphs": "reduce-overhead"}


def measure(bench: Bench) -> Iterator[Figure]:
    crop, models = bench.size(128, 16), {name: Side().build() for name in ("eager", *_MODES)}
    for name, mode in _MODES.items():
        models[name].net.compile(mode=mode)
    batch, steps = resident_batch(models["eager"], crop, 8), bench.size(50, 1)
    times = bench.alternate({name: partial(seconds_a_step, model, batch, steps) for name, model in models.items()})
    for name in _MODES:
        yield Figure(name, times["eager"] / times[name], f"times as fast as eager steps of {times['eager']:.4f} s")
    clip, half = torch.rand(bench.size((48, 1, 1080, 1920), (5, 1, 24, 40))), runtime.half_type("auto")
    for name, net, goal in (("packed_udvd", UDVD(packed=True), None), ("student", PlainUNet(width=24), 120)):
        model = Denoiser(net, Objective()).eval().to(runtime.device())
        taken = bench.alternate({name: partial(seconds, stream, model, clip, half)})[name]
        yield Figure(f"fps_{name}", len(clip) / taken, "1080p raw frames a second, from and to host memory", goal)
