"""Whole commands through make, the command line and Python, and their growth at ten times the size."""

import io
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch

import rawvid
from perf.bench import Bench, Figure, seconds
from perf.sides import stream
from rawvid import runtime
from rawvid.datamodules.sample.scenes import moving
from rawvid.models.checkpoints import STARTER, load
from rawvid.sensor.bayer import mosaic
from rawvid.sensor.noise import PoissonGaussian

Actions = dict[str, Callable[[], Any]]
_RAWVID = [sys.executable, "-m", "rawvid"]
_CAMERA: dict[str, Any] = {"cfa": "RGGB", "black": 0, "white": 4095}
# A child starts with its parent's peak memory, so a small go-between launches the command.
_WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class _Command:
    gigabytes = 0.0

    def __init__(self, *words: object) -> None:
        self.words = [sys.executable, "-c", _WITH_PEAK, *map(str, words)]

    def __call__(self) -> None:
        self.gigabytes = int(subprocess.check_output(self.words, stderr=subprocess.DEVNULL)) * 1024 / 1e9


def _afresh(out: Path, action: Callable[[], Any]) -> float:
    shutil.rmtree(out, ignore_errors=True)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return seconds(action)


def _record(folder: Path, frames: int, size: tuple[int, int]) -> torch.Tensor:
    """Writes a noisy pan as TIFF frames, and returns it normalised."""
    pan = moving("coffee.png", size, min(frames, 10), 1.5, 2, np.random.default_rng(0))
    scene = torch.from_numpy(np.stack(list(pan)))
    clean = mosaic(scene.float().permute(0, 3, 1, 2) ** 2.2 / 2, _CAMERA["cfa"])
    clip = PoissonGaussian(3e-3, 1e-5)(clean[[index % len(clean) for index in range(frames)]]).clamp(0, 1)
    folder.mkdir()
    for index, frame in enumerate(clip):
        tifffile.imwrite(folder / f"{index}.tiff", (frame[0] * _CAMERA["white"]).round().numpy().astype(np.uint16))
    return clip


def _denoising(bench: Bench) -> Iterator[Figure]:
    sizes = {"small": (10, (540, 960)), "long": (100, (540, 960)), "wide": (10, (1708, 3036))}
    model, out, commands = load(STARTER).to(runtime.device()), bench.scratch / "denoised", {}
    for name, (frames, size) in bench.size(sizes, dict.fromkeys(sizes, (5, (32, 48)))).items():
        clip = _record(folder := bench.scratch / name, frames, size)
        flags = (f"--{key}={value}" for key, value in (_CAMERA | {"precision": 32}).items())
        command = _Command(*_RAWVID, "denoise", folder, out, *flags)
        sides: Actions = {
            "network": partial(stream, model, clip),
            "python": partial(rawvid.denoise, folder, out, precision="32", **_CAMERA),
            "cli": command,
        }
        times = bench.alternate({side: partial(_afresh, out, action) for side, action in sides.items()})
        network, commands[name] = times.pop("network"), np.array([times["cli"], command.gigabytes])
        for side, taken in times.items():
            meaning = f"times the backbone alone: {taken:.1f} s, {frames} frames of {size[1]}x{size[0]}"
            yield Figure(f"denoise_{side}_{name}", taken / network, meaning, at_most=1.3)
    for name in ("long", "wide"):
        time, memory = commands[name] / commands["small"]
        yield Figure(f"growth_time_{name}", time, "times the small clip's, for ten times the pixels", at_most=10)
        yield Figure(f"growth_memory_{name}", memory, f"times the small clip's: {commands[name][1]:.2f} GB", at_most=10)


def _running(bench: Bench) -> Iterator[Figure]:
    out, root = bench.scratch / "run", Path(__file__).parent.parent
    for name, steps in bench.size({"small": 10, "large": 100}, {"small": 1}).items():
        settings: dict[str, Any] = {"only": "gold", "train.pretrain_steps": steps, "train.steps": steps}
        settings |= {"out": out, "cache": out / "cache"}
        words = ["--profile", bench.size("quick", "smoke"), *(f"{key}={value}" for key, value in settings.items())]
        sides: Actions = {
            "make": _Command("make", "-C", root, "exp2", "ARGS=" + shlex.join(words).replace("$", "$$")),
            "cli": _Command(*_RAWVID, "run", "exp2", *words),
            "python": partial(rawvid.run, "exp2", words[1], **settings),
        }
        times = bench.alternate({side: partial(_afresh, out, action) for side, action in sides.items()})
        for side, taken in times.items():
            yield Figure(f"run_{side}_{name}", taken, f"s: exp2's gold standard, {2 * steps} steps, empty cache")


def measure(bench: Bench) -> Iterator[Figure]:
    times = bench.alternate({"help": partial(seconds, subprocess.check_output, [*_RAWVID, "--help"])})
    yield Figure("help_seconds", times["help"], "rawvid --help", at_most=0.5)
    yield from _denoising(bench)
    yield from _running(bench)
