"""From an experiment to its graph of stages. What cannot work is refused here, before any of them runs."""

from dataclasses import dataclass

import torch
from lightning.pytorch.loggers import Logger
from torchmetrics import Metric

from rawvid.benchmark.cells import Cell, plan_cell
from rawvid.benchmark.config.columns import Column, chosen_columns
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.datasets import Datasets
from rawvid.benchmark.setting import Setting, open_setting
from rawvid.benchmark.stages.places import places
from rawvid.benchmark.stages.predict import Denoise, Preview
from rawvid.benchmark.stages.score import HeldOut, Score, built_metrics
from rawvid.benchmark.stages.train import Train
from rawvid.datamodules.folder import Folder
from rawvid.datamodules.frames import Split
from rawvid.datamodules.pipeline.calibration import NoiseFit
from rawvid.datamodules.pipeline.motion import Motion
from rawvid.datamodules.pipeline.prepare import StoreStage
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.errors import RawvidError
from rawvid.files import digest
from rawvid.models.scoring import score_frame
from rawvid.plugins import Plugin
from rawvid.stage import Stage, ancestry

_TRIAL_SIDE = 384
"""Multi-scale metrics need large frames."""


@dataclass(frozen=True)
class Entry:
    """A cell, with the stages that give its figures."""

    cell: Cell
    score: Score | None
    validation: Score | None
    held_out: HeldOut | None
    denoised: Denoise | None
    """For a submission, or for `report.save_clips`."""
    previews: dict[Split, Preview]
    before: "Entry | None"
    """Of the cell's `before`, for its cost."""

    @property
    def goals(self) -> list[Stage]:
        own: list[Stage | None] = [self.score, self.validation, self.held_out, self.denoised, *self.previews.values()]
        return [stage for stage in own if stage] + (self.before.goals if self.before else [])


@dataclass(frozen=True)
class Row:
    """One condition of an experiment."""

    setting: Setting
    entries: list[Entry]

    @property
    def goals(self) -> list[Stage]:
        return [stage for entry in self.entries for stage in entry.goals]

    @property
    def noise_fit(self) -> NoiseFit | None:
        if self.setting.camera.reader.known_sigma:
            return None
        return next((stage for stage in ancestry(self.goals) if isinstance(stage, NoiseFit)), None)


def _metrics(experiment: Experiment) -> dict[str, Plugin[Metric]]:
    return {name: Plugin(metric, Metric, "metrics") for name, metric in experiment.metrics.items()}


def _previewed(cell: Cell, trains: bool) -> list[Split]:
    camera = cell.setting.camera
    # Footage without ground truth can only be judged by eye.
    by_eye = trains and camera.has("train", "noisy") and not camera.has("train", "clean")
    return ["test", "train"] if by_eye and not cell.has_only_test_frames else ["test"]


def _preview(cell: Cell, split: Split) -> Preview:
    return Preview(cell.prediction(split), places(cell.camera.clips(split), split, cell.setting.experiment.report))


def _other_rows(camera: PreparedFootage) -> StoreStage | None:
    """A folder's training clips are the rest of its test frames."""
    return (
        camera.store("train", "noisy") if isinstance(camera.reader, Folder) and camera.has("train", "noisy") else None
    )


def _entry(cell: Cell, previewed: list[Split], validated: bool, shown: bool = True) -> Entry:
    setting, camera, prediction = cell.setting, cell.setting.camera, cell.prediction("test")
    held_out, submits = shown and setting.protocol.held_out, camera.reader.submission is not None
    # If there is no other figure to give, asking for the missing ground truth names the sequence that lacks it.
    scored = camera.has("test", "clean") or not (setting.protocol.held_out or submits)
    kept = submits or setting.experiment.report.save_clips
    return Entry(
        cell,
        Score(prediction, camera.store("test", "clean"), _metrics(setting.experiment)) if scored else None,
        cell.validation() if validated and not cell.choice else None,
        HeldOut(prediction, _other_rows(camera)) if held_out else None,
        Denoise(prediction) if shown and kept and not cell.column.method.floor else None,
        {split: _preview(cell, split) for split in previewed},
        _entry(cell.before, [], validated=False, shown=False) if cell.before else None,
    )


def _applies(column: Column, setting: Setting) -> bool:
    lacks_truth = column.method.only_with_truth and not setting.camera.has("train", "clean")
    return not lacks_truth and column.family not in setting.condition.skip


def _row(setting: Setting, columns: list[Column]) -> Row:
    seeds, trains = list(dict.fromkeys(setting.experiment.seeds)), any(column.objective for column in columns)
    kept = [column for column in columns if _applies(column, setting)]
    pictured = seeds[0] if setting.experiment.figures else None
    cells = [plan_cell(setting, column, seed) for seed in seeds for column in kept]
    return Row(
        setting, [_entry(cell, _previewed(cell, trains) if cell.seed == pictured else [], trains) for cell in cells]
    )


def _turn(stage: Stage) -> int:
    """Data first, so that a damaged file is found before any training. Flow is slow and serves few, so it is last."""
    earlier = ancestry([stage])
    return 2 if any(isinstance(s, Motion) for s in earlier) else int(any(isinstance(s, Train) for s in earlier))


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.datasets = experiment, Datasets(experiment)
        self.columns = chosen_columns(experiment)
        names = self.datasets.rows()
        self.rows = [_row(open_setting(experiment, name, self.datasets), self.columns) for name in names]
        if not any(row.entries for row in self.rows):
            raise RawvidError(f"None of the chosen methods applies to {experiment.name}. Choose others with --only.")
        if len({row.setting.label for row in self.rows}) < len(self.rows):
            raise RawvidError(f"{experiment.name}: two conditions have the same label. Give each its own.")
        if experiment.clips and not self.datasets.use_clips:
            raise RawvidError(f"--clips: no dataset of {experiment.name} can be simulated from clips. Use --data.")
        stages = ancestry(stage for row in self.rows for stage in row.goals)
        self.stages = sorted(stages, key=_turn)

    @property
    def pending(self) -> list[Stage]:
        return [stage for stage in self.stages if not stage.done]

    @property
    def fingerprint(self) -> str:
        """Of everything that the results depend on."""
        return digest([self.experiment.name, [column.label for column in self.columns], [s.key for s in self.stages]])

    def preflight(self) -> None:
        """Try each model that is still to be trained, and each added metric, on made-up data."""
        trainings = (stage for stage in self.pending if isinstance(stage, Train))
        for training in {digest(stage.recipe.identity): stage for stage in trainings}.values():
            training.preflight()
        for logger in self.experiment.loggers:
            Plugin(logger, Logger, "loggers").check_arguments()
        sensor = self.rows[0].setting.camera.sensor("test")
        output, truth = torch.rand(2, 1, sensor.channels, _TRIAL_SIDE, _TRIAL_SIDE)
        score_frame(output, truth, sensor.cfa, built_metrics(_metrics(self.experiment)))
