"""One optimiser step, beside the plain baseline's and the machine's ceiling."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from perf.bench import Bench, Figure, seconds
from perf.sides import BATCH, Side, resident_batch
from rawvid import runtime
from rawvid.models.preflight import trial_step


def ceiling(bench: Bench, half: torch.dtype | None) -> float:
    """GFLOP/s of a large matrix product, at best."""
    side = bench.size(8192 if torch.cuda.is_available() else 2048, 64)
    matrix = torch.randn(side, side, dtype=half, device=runtime.device())
    return 2 * side**3 / min(seconds(torch.mm, matrix, matrix) for _ in range(8)) / 1e9


def _gigaflops(side: Side, crop: int) -> float:
    model = side.build()
    with FlopCounterMode(display=False) as counter:
        trial_step(model, resident_batch(model, crop))
    return counter.get_total_flops() / 1e9


def _compare(bench: Bench, packed: bool, crop: int) -> dict[str, float]:
    steps, rate = bench.size(6, 1), bench.baseline_rates[0]
    sides = {
        "plain": partial(bench.plainly, Side(rate, "32", packed).step_seconds, crop, steps),
        "ours": partial(Side(None, "auto", packed).step_seconds, crop, 3 * steps),
    }
    if runtime.half_type("auto"):
        sides["autocast"] = partial(bench.plainly, Side(rate, "auto", packed).step_seconds, crop, steps)
    return bench.alternate(sides)


def measure(bench: Bench) -> Iterator[Figure]:
    crop = bench.size(128, 16)
    times, work = _compare(bench, True, crop), f"{BATCH} packed crops of {crop}"
    plain, ours, autocast = times["plain"], times["ours"], times.get("autocast")
    yield Figure("train_step", plain / ours, f"times as fast: {ours:.3f} s against {plain:.3f}, {work}", 3)
    yield Figure("train_step_autocast", autocast and autocast / ours, "the same, if the baseline has autocast too", 2)
    most = ceiling(bench, runtime.half_type("auto"))
    achieved = _gigaflops(Side(packed=True), crop) / ours
    yield Figure("train_gflops", achieved, f"GFLOP/s; a matrix product at that precision reaches {most:.0f}")
    for name, crop in bench.size({"small": 32, "large": 104}, {}).items():
        times = _compare(bench, False, crop)
        meaning = f"times as fast: {times['ours']:.3f} s, {BATCH} unpacked crops of {crop}"
        yield Figure(f"train_step_{name}", times["plain"] / times["ours"], meaning)
