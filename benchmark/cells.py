"""From a column's settings to its denoiser, and the frames that it runs on."""

from dataclasses import dataclass, replace
from functools import partial

import torch

from rawvid.benchmark.config.sweeps import Column, unfold
from rawvid.benchmark.setting import Setting
from rawvid.benchmark.stages.predict import Denoise, PlannedModel, Prediction
from rawvid.benchmark.trainings import plan_training
from rawvid.datamodules.frames import Split
from rawvid.datamodules.outputs import find_outputs
from rawvid.datamodules.pipeline.prepare import Prepare
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.errors import RawvidError, suggest
from rawvid.files import file_digest
from rawvid.losses.objective import Objective
from rawvid.models import checkpoints
from rawvid.models.baselines import BASELINES
from rawvid.models.predictor import Predictor
from rawvid.plugins import Plugin


@dataclass(frozen=True)
class Cell:
    """One method under one condition with one seed."""

    setting: Setting
    column: Column
    seed: int
    model: PlannedModel
    camera: PreparedFootage
    """The setting's, or that with other frames as its noisy test split."""
    before: "Cell | None" = None
    """The denoiser whose output this one takes."""

    @property
    def has_only_test_frames(self) -> bool:
        return bool(self.before or self.column.method.outputs)

    def prediction(self, split: Split) -> Prediction:
        title = self.setting.title(self.column.label, self.seed) + ("" if split == "test" else f", {split}")
        fit = self.camera.noise_fit(split, temporal=True) if self.model.untrained.net.takes_noise else None
        # A protocol is about scoring, and must not change what a student is trained on.
        protocol = self.setting.protocol if split != "train" else self.setting.protocol.for_training()
        return Prediction(title, self.model, self.camera.store(split, "noisy"), protocol, fit)


def _baseline(name: str) -> PlannedModel:
    model = Predictor(BASELINES[name](), Objective())
    return PlannedModel(name, lambda: model, model)


def _from_checkpoint(setting: Setting, column: Column) -> PlannedModel:
    path, plugins = checkpoints.locate(column.method.checkpoint), setting.experiment.plugins
    load, channels = partial(checkpoints.load, path, plugins), setting.camera.sensor("test").channels
    if (model := load()).channels not in (None, 1, channels):
        raise RawvidError(
            f"{path}: denoises {model.channels} channel(s), but {setting.camera.name} has {channels}. "
            "Choose an experiment of its kind."
        )
    sources = [Plugin(type(part), torch.nn.Module, "backbones").source for part in (model.net, model.objective)]
    return PlannedModel([file_digest(path), sources], load, model)


def _with_outputs(setting: Setting, column: Column) -> PreparedFootage:
    """Another program's frames in place of the noisy test frames."""
    assert column.method.outputs
    camera = setting.camera
    whole = {clip.name: clip.noisy for clip in camera.reader.found["test"] if clip.noisy}
    lengths = {clip.name: len(clip.frames.files) for clip in camera.clips("test")}
    found = find_outputs(column.method.outputs, {name: whole[name] for name in lengths})
    kept = {name: replace(frames, files=frames.files[: lengths[name]]) for name, frames in found.items()}
    label = f"{setting.label}, {column.label}: frames"
    return camera.with_store("test", "noisy", Prepare(camera.storage.cache, label, kept, camera.storage.size))


def _earlier(setting: Setting, column: Column, key: str, seed: int, chain: tuple[str, ...]) -> Cell:
    """The method that this one's setting `key` names."""
    name, known = getattr(column.method, key), setting.experiment.methods
    if name not in known:
        raise RawvidError(f"methods.{column.family}.{key}: there is no method '{name}'. {suggest(name, known)}")
    if name in chain:
        raise RawvidError(f"methods.{column.family}.{key}: '{name}' must be another, earlier method.")
    return plan_cell(setting, unfold(setting.experiment, name)[0], seed, (*chain, name))


def _distillation_data(setting: Setting, column: Column, teacher: Cell) -> PreparedFootage:
    """The camera, with the teacher's output in place of the training split's ground truth."""
    if teacher.has_only_test_frames:
        raise RawvidError(
            f"methods.{column.family}.teacher: '{teacher.column.name}' denoises only the test frames. Name another."
        )
    if len(unfold(setting.experiment, teacher.column.family)) > 1:
        raise RawvidError(
            f"methods.{column.family}.teacher: '{teacher.column.family}' has several columns. Give its arguments "
            f"one value each, or leave {column.family} out with --only."
        )
    if not (column.objective and column.objective.build(channels=setting.camera.sensor("test").channels).needs.clean):
        raise RawvidError(
            f"methods.{column.family}.objective: reads no clean frames, so it cannot learn from a teacher. "
            "Use `supervised`."
        )
    return setting.camera.with_store("train", "clean", Denoise(teacher.prediction("train")))


def plan_cell(setting: Setting, column: Column, seed: int, chain: tuple[str, ...] = ()) -> Cell:
    """`chain` has the methods that wait for this one."""
    method, camera, before = column.method, setting.camera, None
    if method.outputs:
        return Cell(setting, column, seed, _baseline("noisy"), _with_outputs(setting, column))
    if method.teacher:
        camera = _distillation_data(setting, column, _earlier(setting, column, "teacher", seed, chain))
    if method.after:
        before = _earlier(setting, column, "after", seed, chain)
        camera = replace(camera, splits=("test",)).with_store("test", "noisy", Denoise(before.prediction("test")))
    if method.checkpoint:
        model = _from_checkpoint(setting, column)
    elif column.objective:
        training = plan_training(setting, column, column.objective, seed, camera)
        model = PlannedModel("trained", training.load, training.recipe.build(), training)
    else:
        model = _baseline(str(method.floor))
    return Cell(setting, column, seed, model, camera, before)
