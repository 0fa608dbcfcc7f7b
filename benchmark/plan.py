"""From an experiment to its graph of stages. What cannot work is refused here, before any of them runs."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from rawvid.benchmark.config.protocols import protocol_named
from rawvid.benchmark.config.schema import Condition, Experiment
from rawvid.benchmark.config.sweeps import Column, chosen_columns, unfold
from rawvid.benchmark.datasets import Datasets, Denoised, Taught
from rawvid.benchmark.stages.predict import Denoise, HeldOut, Preview, Score, Source
from rawvid.benchmark.stages.train import Train, serve
from rawvid.datamodules.crvd import CRVD
from rawvid.datamodules.footage import Footage
from rawvid.datamodules.frames import Split
from rawvid.datamodules.outputs import find_outputs
from rawvid.datamodules.pipeline.calibration import NoiseFit
from rawvid.datamodules.pipeline.motion import Motion
from rawvid.datamodules.pipeline.prepare import Prepare, StoreStage
from rawvid.errors import RawvidError, suggest
from rawvid.files import file_digest, seed_from
from rawvid.losses.objective import Objective
from rawvid.models import recipe as checkpoints
from rawvid.models.backbone import Backbone
from rawvid.models.baselines import GaussianBlur, Identity, TemporalMean
from rawvid.models.module import Denoiser
from rawvid.models.recipe import Recipe
from rawvid.plugins import Plugin
from rawvid.stage import Stage, ancestry

_PREVIEWED_CLIPS = 2
_BASELINES = {"noisy": Identity, "temporal_mean": TemporalMean, "gaussian_blur": GaussianBlur}


def _floor(name: str) -> Source:
    def build() -> Denoiser:
        return Denoiser(_BASELINES[name](), Objective())

    return Source(name, build, build)


@dataclass
class Cell:
    """One method under one condition with one seed."""

    column: Column
    seed: int
    source: Source
    inputs: StoreStage
    before: "Cell | None" = None
    """The denoiser whose output this one takes."""
    score: Score | None = None
    held_out: HeldOut | None = None
    denoised: Denoise | None = None
    previews: dict[Split, Preview] = field(default_factory=dict)

    @property
    def goals(self) -> list[Stage]:
        own: list[Stage] = [
            stage for stage in (self.score, self.held_out, self.denoised, *self.previews.values()) if stage
        ]
        return own + (self.before.goals if self.before else [])


class Row:
    """One condition of an experiment."""

    def __init__(self, experiment: Experiment, name: str, datasets: Datasets, columns: list[Column]) -> None:
        if name not in experiment.conditions:
            raise RawvidError(f"rows: there is no condition '{name}'. {suggest(name, experiment.conditions)}")
        self.experiment, self.name, self.datasets = experiment, name, datasets
        self.condition: Condition = experiment.conditions[name]
        self.label = self.condition.label or name
        self.protocol = protocol_named(experiment.protocol)
        self.camera = datasets.open(self.condition.camera)
        self.clips = self._scored_clips()
        self.previewed: dict[Split, list[int]] = {"test": self.clips[:_PREVIEWED_CLIPS]}
        # Footage without ground truth can only be judged by eye.
        if (
            self.camera.has("train", "noisy")
            and not self.camera.has("train", "clean")
            and any(c.objective for c in columns)
        ):
            self.previewed["train"] = list(range(len(self.camera.clips("train"))))[:_PREVIEWED_CLIPS]
        seeds = list(dict.fromkeys(experiment.seeds))
        kept = [column for column in columns if column.family not in self.condition.skip]
        self.cells = [self._finish(self._cell(column, seed), seed == seeds[0]) for seed in seeds for column in kept]

    def _scored_clips(self) -> list[int]:
        if not self.protocol.scenes:
            return list(range(len(self.camera.clips("test"))))
        if not isinstance(self.camera, CRVD) or self.camera.realisation != 0:
            raise RawvidError(f"The {self.protocol.name} protocol is for CRVD's realisation 0. Use it with table2.")
        self.camera.storage = replace(self.camera.storage, clips=None)
        scenes = [clip.name.split("/")[0] for clip in self.camera.clips("test")]
        if missing := [scene for scene in self.protocol.scenes if f"scene{scene}" not in scenes]:
            raise RawvidError(
                f"{self.camera.root}: the {self.protocol.name} protocol needs indoor scene {missing[0]}. Download it."
            )
        return [scenes.index(f"scene{scene}") for scene in self.protocol.scenes]

    def _title(self, text: str, seed: int) -> str:
        return f"{self.label}, {text}" + (f", seed {seed}" if len(self.experiment.seeds) > 1 else "")

    def _earlier(self, column: Column, key: str, seed: int, chain: tuple[str, ...]) -> Cell:
        """The method that this one's setting `key` names."""
        name = getattr(column.method, key)
        if name not in (known := self.experiment.methods):
            raise RawvidError(f"methods.{column.family}.{key}: there is no method '{name}'. {suggest(name, known)}")
        if name in chain:
            raise RawvidError(f"methods.{column.family}.{key}: '{name}' must be another, earlier method.")
        return self._cell(unfold(self.experiment, name)[0], seed, (*chain, name))

    def _taught(self, column: Column, teacher: Cell) -> Footage:
        channels = self.camera.sensor("test").channels
        if teacher.before or teacher.column.method.outputs:
            raise RawvidError(
                f"methods.{column.family}.teacher: '{teacher.column.name}' denoises only the test frames. Name another."
            )
        if len(unfold(self.experiment, teacher.column.family)) > 1:
            raise RawvidError(
                f"methods.{column.family}.teacher: '{teacher.column.family}' has several columns. Give its arguments "
                f"one value each, or leave {column.family} out with --only."
            )
        if not (column.objective and column.objective.build(channels=channels).needs.clean):
            raise RawvidError(
                f"methods.{column.family}.objective: reads no clean frames, so it cannot learn from a teacher. "
                "Use `supervised`."
            )
        title, frames = self._title(teacher.column.label, teacher.seed), self.camera.store("train", "noisy")
        return Taught(self.camera, Denoise(f"{title}, train", teacher.source, frames, self.protocol))

    def _cell(self, column: Column, seed: int, chain: tuple[str, ...] = ()) -> Cell:
        method, camera, before = column.method, self.camera, None
        if method.teacher:
            camera = self._taught(column, self._earlier(column, "teacher", seed, chain))
        if method.after:
            before = self._earlier(column, "after", seed, chain)
            if self.camera.has("test", "clean"):  # for its cost
                before.score = self._score(before)
            camera = Denoised(camera, self._denoise(before))
        inputs = camera.store("test", "noisy")
        if method.outputs:
            return Cell(column, seed, _floor("noisy"), self._outputs(column))
        if method.checkpoint:
            method.checkpoint = checkpoints.locate(method.checkpoint)
            load = partial(checkpoints.load, method.checkpoint, self.experiment.plugins)
            self._require_channels(column, checkpoints.read_checkpoint(method.checkpoint)["channels"])
            plugins = [Plugin(name, torch.nn.Module, "objectives").source for name in self.experiment.plugins]
            source = Source([file_digest(method.checkpoint), plugins], load, load)
            load()
        elif column.objective:
            training = self._train(column, column.objective, seed, camera)
            source = Source("trained", training.load, training.recipe.build, training)
        else:
            source = _floor(str(method.floor))
        return Cell(column, seed, source, inputs, before)

    def _require_channels(self, column: Column, channels: int) -> None:
        if channels != self.camera.sensor("test").channels:
            raise RawvidError(
                f"{column.method.checkpoint}: denoises {channels} channel(s), but {self.camera.name} has "
                f"{self.camera.sensor('test').channels}. Choose an experiment of its kind."
            )

    def _outputs(self, column: Column) -> StoreStage:
        """Another program's frames where they are scored, and the noisy ones elsewhere, to keep clips' numbers."""
        assert column.method.outputs
        whole = {clip.name: clip.noisy for clip in self.camera.found["test"] if clip.noisy}
        kept = {clip.name: clip.noisy for clip in self.camera.clips("test") if clip.noisy}
        names = [list(kept)[number] for number in self.clips]
        for name, frames in find_outputs(column.method.outputs, {name: whole[name] for name in names}).items():
            kept[name] = replace(frames, files=frames.files[: len(kept[name].files)])
        return Prepare(self.experiment.cache, f"{self.label}, {column.label}: frames", kept, self.camera.storage.size)

    def _dataset(self, role: str, column: Column) -> Footage:
        if not (settings := getattr(self.condition, role)):
            raise RawvidError(
                f"{column.name} trains on {role} data, but conditions.{self.name} names no `{role}` dataset."
            )
        footage = self.datasets.open(settings)
        return footage.in_colours_of(self.camera.sensor("test")) if role == "synthetic" else footage

    def _train(self, column: Column, objective: Plugin[Objective], seed: int, camera: Footage) -> Train:
        train, channels = self.experiment.train, camera.sensor("test").channels
        backbone = Plugin(column.method.backbone or self.experiment.backbone, Backbone, "backbones")
        pretrain_steps, steps = (column.method.budget * count for count in (train.pretrain_steps, train.steps))
        lr, pretrains = train.lr, bool(self.condition.synthetic)
        if column.method.teacher:  # who has had the pretraining, so all the steps go to learning from it
            steps, lr, pretrains = pretrain_steps + steps, train.pretrain_lr, False
        blind = column.method.blind or objective.build(channels=channels).needs.blind_spot
        blind = blind or bool(backbone.given.get("blind"))
        if blind and not backbone.takes("blind"):
            raise RawvidError(
                f"{column.name} needs a blind-spot network, and the backbone {backbone.name} takes no `blind` "
                "argument. Leave that method out with --only, or use udvd."
            )
        recipe = Recipe(backbone, objective, channels, blind, camera.sensor("test").cfa)
        imitation = {"like": self.camera, "match_range": self.condition.match_range}
        start = None
        if pretrains:
            supervised = replace(recipe, objective=Plugin("supervised", Objective, "objectives"))
            data = serve(
                self.experiment,
                self._dataset("synthetic", column),
                supervised,
                pretrain_steps,
                seed=seed_from(seed),
                **imitation,
            )
            variant = f" for {column.family}" if column.pretrains_alone else " (blind-spot)" * blind
            title = self._title(f"pretraining{variant}", seed)
            start = Train(self.experiment, title, supervised, data, train.pretrain_lr)
        kind = column.method.data or self.condition.train_on
        footage = self._dataset(kind, column) if kind in ("synthetic", "external") else camera
        serving: dict[str, dict[str, Any]] = {
            "synthetic": imitation,
            "renoised": {"like": camera, "match_range": False},
            "test": {"split": "test"},
        }
        try:
            data = serve(self.experiment, footage, recipe, steps, seed=seed_from(seed, "tune"), **serving.get(kind, {}))
            title = self._title(column.label, seed)
            return Train(self.experiment, title, recipe, data, column.method.lr or lr, start)
        except RawvidError as error:
            raise RawvidError(f"{column.name} cannot train here (--only can leave it out). {error}") from error

    def _score(self, cell: Cell) -> Score:
        title, clean = self._title(cell.column.label, cell.seed), self.camera.store("test", "clean")
        return Score(title, cell.source, cell.inputs, clean, self.clips, self.protocol)

    def _denoise(self, cell: Cell) -> Denoise:
        return Denoise(self._title(cell.column.label, cell.seed), cell.source, cell.inputs, self.protocol)

    def _finish(self, cell: Cell, first_seed: bool) -> Cell:
        title = self._title(cell.column.label, cell.seed)
        if self.camera.has("test", "clean"):
            cell.score = self._score(cell)
        if self.protocol.held_out:
            cell.held_out = HeldOut(title, cell.source, cell.inputs, self.clips)
        if self.camera.takes_submissions and not cell.column.method.floor:
            cell.denoised = self._denoise(cell)
        if not (cell.score or cell.held_out or self.camera.takes_submissions):
            self.camera.store("test", "clean")  # refuses, naming the sequence
        for split, clips in self.previewed.items() if first_seed else ():
            if split == "test" or not (cell.before or cell.column.method.outputs):
                inputs = cell.inputs if split == "test" else self.camera.store(split, "noisy")
                cell.previews[split] = Preview(f"{title}, {split}", cell.source, inputs, clips, self.protocol)
        return cell

    @property
    def goals(self) -> list[Stage]:
        return [stage for cell in self.cells for stage in cell.goals]

    @property
    def noise_fit(self) -> NoiseFit | None:
        return next((stage for stage in ancestry(self.goals) if isinstance(stage, NoiseFit)), None)


def _turn(stage: Stage) -> int:
    """Data first, so that a damaged file is found before any training. Flow is slow and serves few, so it is last."""
    earlier = ancestry([stage])
    return 2 if any(isinstance(s, Motion) for s in earlier) else int(any(isinstance(s, Train) for s in earlier))


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.datasets = experiment, Datasets(experiment)
        self.columns = chosen_columns(experiment)
        names = dict.fromkeys(experiment.rows or experiment.conditions)
        self.rows = [Row(experiment, name, self.datasets, self.columns) for name in names]
        if not any(row.cells for row in self.rows):
            raise RawvidError(f"None of the chosen methods applies to {experiment.name}. Choose others with --only.")
        if len({row.label for row in self.rows}) < len(self.rows):
            raise RawvidError(f"{experiment.name}: two conditions have the same label. Give each its own.")
        stages = ancestry(stage for row in self.rows for stage in row.goals)
        self.stages = sorted(stages, key=_turn)

    @property
    def pending(self) -> list[Stage]:
        return [stage for stage in self.stages if not stage.done]
