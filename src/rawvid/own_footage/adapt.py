"""Fine-tuning on a user's own noisy footage, and checking that it helped."""

import math
import shutil
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rawvid import runtime
from rawvid.benchmark.config.columns import chosen_columns
from rawvid.benchmark.config.loading import built_in, load_experiment
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.launch.progress import showing_progress
from rawvid.benchmark.stages.held_out import Comparison, HeldOutScore
from rawvid.benchmark.stages.train import Schedule, Train
from rawvid.datamodules.folder import FEWEST_ROWS, Folder
from rawvid.datamodules.footage import Storage
from rawvid.datamodules.module import FootageDataModule
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.datamodules.recordings import Recording
from rawvid.errors import RawvidError
from rawvid.files import read_json, write, write_json
from rawvid.models.backbone import Backbone
from rawvid.models.predictor import Predictor
from rawvid.models.recipe import Recipe
from rawvid.own_footage.inspection import examine
from rawvid.own_footage.restoring import ClipDenoiser
from rawvid.plugins import Plugin
from rawvid.sensor.noise import MeasuredNoise
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.stage import complete, pending

_SCORED_FRAMES = 10
_LEAST_VARIANCE = 0.5
"""In DN squared."""
_MOST_PASSES, _FEWEST_STEPS = 10, 50
"""After more passes over a short clip, the network starts to learn that clip's own noise."""


def _choose(
    experiment: Experiment, start: Predictor, recordings: list[Recording], ruled_out: Collection[str]
) -> tuple[str, Recipe]:
    """The first method that the noise allows.

    Else the last: texture can pass for a fault of the noise, and the held-out score has the last word.
    """
    columns = [(column.name, column.objective) for column in chosen_columns(experiment) if column.objective]
    name, objective = next((column for column in columns if column[1].name not in ruled_out), columns[-1])
    channels, cfa = start.channels or recordings[0].shape[1], start.pattern_for(recordings[0].frames.sensor.cfa)
    return name, Recipe(Plugin(start.net, Backbone, "backbones"), objective, channels, start.net.blind, cfa)


def _affordable_steps(footage: PreparedFootage, frames: int, pixels_a_step: int) -> int:
    stored = footage.store("train", "noisy")
    pixels = sum(length - frames + 1 for length in stored.lengths) * math.prod(stored.frame_shape[1:])
    return max(_FEWEST_STEPS, _MOST_PASSES * pixels // pixels_a_step)


def _noise_model(given: NoiseCurve | None, measured: dict[str, list[float]], channels: int) -> dict[str, Any]:
    """Training is told the noise that denoising will be."""
    fields = {name: x.flatten().tolist() for name, x in vars(given).items()} if given else measured
    if channels == 1:
        fields = fields | {name: [float(np.mean(fields[name]))] for name in ("a", "b", "offset")}
    return {"class": f"{MeasuredNoise.__module__}.MeasuredNoise", "fields": fields}


def _outcome(name: str, found: Comparison) -> dict[str, Any]:
    verdict = (
        "The adapted weights are used."
        if found.is_clear_gain
        else "That is no clear gain, so the weights stay as they were."
    )
    note = (
        f"Adapted by {name}: held-out PSNR went from {found.before:.3f} to {found.after:.3f} dB, a change of "
        f"{found.after - found.before:+.3f} ± {found.uncertainty:.3f} by {found.estimator}"
        f"{'' if found.spares_shadows or found.after <= found.before else ', but it fell in the shadows'}. {verdict}"
    )
    return asdict(found) | {"adapted": found.is_clear_gain, "objective": name, "note": note}


def _obstacle(noise: dict[str, Any] | None, dtype: np.dtype) -> str | None:
    """Why the held-out score could not tell a gain from a loss."""
    if not noise:
        return "the frames are too small or too even to measure noise in"
    variance = np.median(np.array(noise["points"])[:, 1])
    if dtype.kind != "f" and variance < _LEAST_VARIANCE:
        return "the noise is mostly rounding, which the score cannot judge"
    if variance**0.5 < noise["a"]:
        return "most pixels get under one photon, which the score cannot judge"
    return None


def _fine_tune(
    experiment: Experiment, denoiser: ClipDenoiser, recordings: list[Recording], limit_steps: bool
) -> dict[str, Any]:
    start, examined = denoiser.model, examine(recordings)
    if obstacle := _obstacle(examined["noise"], recordings[0].dtype):
        return {"adapted": False, "note": f"Not adapted: {obstacle}."}
    # Moving texture passes for spatial correlation with `ruled_out`, but not with the noise estimate.
    white = not examined["noise"]["neighbours"]
    ruled_out = [
        name for name, causes in examined["ruled_out"].items() if not (white and "spatial correlation" in causes)
    ]
    name, recipe = _choose(experiment, start, recordings, ruled_out)
    model, train = recipe.build(), experiment.train
    frames = sum(model.needs.span(model.net.window)) + 1
    recordings = [r for r in recordings if r.shape[0] >= frames and min(r.size) >= FEWEST_ROWS]
    if not recordings:
        needed = f"{frames} frames in a row, of {FEWEST_ROWS}x{FEWEST_ROWS} or more"
        return {"adapted": False, "note": f"Not adapted: this noise calls for {name}, which needs {needed}."}
    folder, storage = Folder.of(recordings, recipe.channels == 1), Storage(experiment.cache, **dict(experiment.subset))
    footage = PreparedFootage(folder, storage)
    crop = min(train.crop, folder.largest_crop, (storage.size or folder.largest_crop + 2) // 2 * 2 - 2)
    steps = min(train.steps, _affordable_steps(footage, frames, train.batch * crop**2)) if limit_steps else train.steps
    serving: dict[str, Any] = {"window": model.net.window, "cfa": recipe.cfa, "flow": train.flow}
    serving |= {"workers": experiment.launch.loader_workers, "steps_per_epoch": steps}
    given = denoiser.treatment.noise_curve(recordings[0].frames.sensor)
    serving |= {"noise_model": _noise_model(given, examined["noise"]["normalised"], recipe.channels)}
    data = FootageDataModule(footage, model.needs, crop, train.batch, **serving)
    schedule = Schedule(steps, train.lr, train.optimizer, experiment.launch.precision)
    training = Train(f"Adapting by {name}", recipe, data, schedule)
    held_out = footage.store("test", "noisy")
    with showing_progress(stages := pending([held_out, training])):
        complete(stages)
    score = HeldOutScore(held_out.open(), _SCORED_FRAMES, given, rest=footage.store("train", "noisy").open())
    found = score.compare(start, training.load().to(runtime.device()))
    if found.is_clear_gain:
        write(experiment.out / "adapted.ckpt", training.checkpoint.read_bytes())
    return _outcome(name, found)


def adapt(start: ClipDenoiser, recordings: list[Recording], folder: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """What happened, with `checkpoint`: the weights to use. `folder` keeps the work, so that it resumes."""
    if not (folder / "adapted.json").exists():
        experiment = load_experiment(
            built_in("parts")["adapt"], "quick", (), {"out": folder, "cache": folder / "cache", **overrides}
        )
        if swept := [key for column in chosen_columns(experiment) for key in column.values]:
            raise RawvidError(f"{swept[0]}: --adapt trains once, so it takes no list. Give one value.")
        limit_steps = "train.steps" not in overrides and "steps" not in overrides.get("train", ())
        write_json(folder / "adapted.json", _fine_tune(experiment, start, recordings, limit_steps))
    shutil.rmtree(folder / "cache", ignore_errors=True)
    outcome = read_json(folder / "adapted.json")
    return outcome | {"checkpoint": str(folder / "adapted.ckpt" if outcome["adapted"] else start.path)}
