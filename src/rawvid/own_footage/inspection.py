"""`rawvid inspect`: what footage is, and what its noise is like."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawvid import runtime
from rawvid.benchmark.report.noise_plot import draw_noise_points
from rawvid.datamodules.camera import Camera
from rawvid.datamodules.folder import excerpts
from rawvid.datamodules.pipeline.prepare import centre
from rawvid.datamodules.recordings import Recording, clips_of, find_takes
from rawvid.errors import RawvidError
from rawvid.files import replacing
from rawvid.own_footage.arrays import as_file
from rawvid.own_footage.restoring import hidden_noise_advice
from rawvid.plugins import installed
from rawvid.sensor.diagnosis import PAIRS, SIDE, Diagnosis, diagnose
from rawvid.sensor.noise_blocks import excerpt
from rawvid.sensor.noise_estimate import RUN, estimate_noise
from rawvid.sensor.pattern_check import contradiction


def _pairs(recordings: list[Recording]) -> Iterator[Tensor]:
    for recording, run in excerpts(recordings, 2, PAIRS):
        sensor, (rows, columns) = recording.frames.sensor, (centre(size, SIDE) for size in recording.size)
        values = np.stack([recording.frames.decode(index)[:, rows, columns] for index in run])
        yield torch.from_numpy(sensor.normalise(values))


def _ruled_out(diagnosis: Diagnosis) -> dict[str, list[str]]:
    causes = {}
    for objective, point in sorted(installed("objectives").items()):
        with suppress(Exception):  # `rawvid list` reports a broken plugin
            causes[objective] = diagnosis.against(point.load().assumes)
    return {objective: found for objective, found in causes.items() if found}


def _cfa_contradiction(recording: Recording) -> str | None:
    sensor, (rows, columns) = recording.frames.sensor, (centre(size, SIDE) for size in recording.size)
    if sensor.channels > 1:
        return None
    return contradiction(
        sensor.normalise(recording.frames.decode(recording.shape[0] // 2)[0, rows, columns]), sensor.cfa
    )


def _noise(recordings: list[Recording]) -> dict[str, Any] | None:
    """As `denoise` measures it, but as one curve: over the clips of the first one's kind."""
    sensor = recordings[0].frames.sensor
    span, alike = sensor.white - sensor.black, [r for r in recordings if r.frames.sensor == sensor]
    runs = (
        np.stack([sensor.normalise(excerpt(recording.frames.decode(index))) for index in run])
        for recording, run in excerpts(alike, RUN, PAIRS)
    )
    if not (found := estimate_noise(runs, sensor.cfa)):
        return None
    return {
        "a": float(found.a.mean()) * span,
        "b": float((found.b - found.a * found.offset).mean()) * span**2,
        "neighbours": float(found.correlation[0]),
        "hidden": found.hidden and found.hidden * span**2,
        "advice": hidden_noise_advice(found, sensor),
        "normalised": {name: getattr(found, name).tolist() for name in ("a", "b", "offset", "correlation")},
        "points": (found.points * (span, span**2) + (sensor.black, 0)).tolist(),
    }


def examine(recordings: list[Recording]) -> dict[str, Any]:
    """Size, pattern and levels are the first clip's. The noise is in its DN."""
    first, diagnosis = recordings[0], diagnose(_pairs(recordings))
    sensor = first.frames.sensor
    return {
        "frames": sum(recording.shape[0] for recording in recordings),
        "clips": [{"name": r.name, "frames": r.shape[0], "height": r.size[0], "width": r.size[1]} for r in recordings],
        "height": first.size[0],
        "width": first.size[1],
        "channels": sensor.channels,
        "dtype": first.dtype.name,
        "cfa": sensor.cfa,
        "cfa_contradiction": _cfa_contradiction(first),
        "black": sensor.black,
        "white": sensor.white,
        "white_balance": sensor.white_balance and list(sensor.white_balance),
        "clipped": {"black": diagnosis.at_black, "white": diagnosis.at_white},
        "noise": _noise(recordings),
        "correlation": diagnosis.correlations,
        "ruled_out": _ruled_out(diagnosis),
    }


def _plot(found: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, noise = Figure((5, 3.6), layout="constrained"), found["noise"]
    draw_noise_points(
        figure.add_subplot(), np.array(noise["points"]) - (found["black"], 0), noise["a"], noise["b"], " (DN)"
    )
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=140)


@runtime.session()
def inspect(path: Any, plot: Path | str | None = None, **camera: Any) -> dict[str, Any]:
    """As `rawvid inspect --json`, for a path or an array.

    `camera` takes the keys of camera.yaml; `plot` names the noise curve's file.
    """
    if not isinstance(path, str | os.PathLike):
        with as_file(path) as file:
            return inspect(file, plot, **camera)
    takes = find_takes(Path(path).expanduser(), Camera.checked(camera, "The camera"))
    recordings = clips_of(takes)
    plot = plot and Path(plot).expanduser()
    if plot and plot.suffix.lower() not in (".pdf", ".svg", ".png"):
        raise RawvidError(f"{plot}: a plot's name must end in .png, .pdf or .svg.")
    if plot and plot.exists() and any(plot.samefile(file) for r in recordings for file in set(r.frames.files)):
        raise RawvidError(f"{plot}: is one of the frames. Give the plot another name.")
    found = examine(recordings) | {"luma": recordings[0].plane == "luma"}
    if plot and found["noise"]:
        _plot(found, plot)
    return found | {"plot": str(plot) if plot and found["noise"] else None}


def as_text(found: dict[str, Any]) -> str:
    noise, measures, clipped = found["noise"], found["correlation"], found["clipped"]
    kind = found["cfa"] or ("RGB" if found["channels"] == 3 else "grey")
    kind = "colour video, measured on its luma" if found["luma"] else kind
    lines = {
        "Frames": f"{found['frames']} in {len(found['clips'])} clip(s)",
        "Size": f"{found['width']}x{found['height']}, {found['dtype']}",
        "Pattern": f"{kind}, but {against}: check --cfa" if (against := found["cfa_contradiction"]) else kind,
        "Levels": f"black {found['black']:g}, white {found['white']:g}",
        "Clipped": f"{clipped['black']:.1%} at black, {clipped['white']:.1%} at white",
        "Noise": f"variance = {noise['a']:.4g} * (value - black) {noise['b']:+.4g}, with values in DN"
        + (f"; neighbours correlate by {noise['neighbours']:.2f}" if noise["neighbours"] else "")
        if noise
        else "the frames are too small or too even to tell",
        "Doubt": noise and noise["advice"],
        "Correlation": ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in measures.items())
        if measures
        else "needs two different frames of 24x24 or more",
        "Ruled out": "; ".join(f"{name} ({', '.join(causes)})" for name, causes in found["ruled_out"].items())
        or ("no objective" if measures else "not known"),
        "Noise curve": found["plot"],
    }
    return "\n".join(f"{name:<12} {text}" for name, text in lines.items() if text)
