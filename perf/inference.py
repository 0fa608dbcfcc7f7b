"""Denoising a 16:9 clip, beside the plain baseline and the machine's ceiling."""

from collections.abc import Iterator
from functools import partial

from perf.bench import Bench, Figure
from perf.sides import Side
from perf.steps import ceiling
from rawvid import runtime
from rawvid.models.inference import flops_per_pixel


def _compare(bench: Bench, packed: bool, size: tuple[int, int]) -> dict[str, float]:
    frames = bench.size(16, 5)
    sides = {
        "plain": partial(bench.plainly, Side(bench.baseline_rates[0], "32", packed).frame_seconds, size, frames),
        "fp32": partial(Side(None, "32", packed).frame_seconds, size, frames),
    }
    if runtime.half_type("auto"):
        sides["mixed"] = partial(Side(None, "auto", packed).frame_seconds, size, frames)
    return bench.alternate(sides)


def measure(bench: Bench) -> Iterator[Figure]:
    height, width = size = bench.size((544, 960), (24, 40))
    times = _compare(bench, True, size)
    gigaflops = flops_per_pixel(Side(packed=True).build(), 1) * height * width / 1e9
    for name, goal, half in (("fp32", 10, None), ("mixed", 20, runtime.half_type("auto"))):
        if name not in times:
            yield Figure(f"inference_{name}", None, "this machine has no half-precision arithmetic", goal)
            continue
        meaning = f"times as fast: {times[name]:.3f} s a frame against {times['plain']:.2f}, packed {width}x{height}"
        yield Figure(f"inference_{name}", times["plain"] / times[name], meaning, goal)
        meaning = f"GFLOP/s; a matrix product reaches {ceiling(bench, half):.0f}"
        yield Figure(f"inference_{name}_gflops", gigaflops / times[name], meaning)
    if not bench.smoke:
        times = _compare(bench, False, (108, 192))
        plain = times.pop("plain")
        for name, ours in times.items():
            yield Figure(f"inference_{name}_small", plain / ours, f"times as fast: {ours:.3f} s, unpacked 192x108")
