"""A training's way to W&B and to the experiment's own loggers: as it runs, or afterwards from its history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning.pytorch.loggers import Logger

from rawvid import runtime
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.report.tracking import Tracker
from rawvid.errors import reporting_plugin_errors
from rawvid.files import digest, slug, write
from rawvid.plugins import Plugin

if TYPE_CHECKING:
    from rawvid.benchmark.stages.train import Train


def _config(training: "Train") -> dict[str, Any]:
    recipe = training.recipe
    return training.config | {
        "backbone": recipe.backbone.stored,
        "objective": recipe.objective.stored,
        "blind": recipe.blind,
    }


def _replay(training: "Train", logger: Logger) -> None:
    for row in training.result()["history"]:
        logger.log_metrics({name: value for name, value in row.items() if name != "step"}, row["step"])


@dataclass(frozen=True)
class TrainingLogs:
    experiment: Experiment

    @property
    def folder(self) -> Path:
        return self.experiment.out / "lightning"

    @property
    def plugins(self) -> list[Plugin[Logger]]:
        return [Plugin(logger, Logger, "loggers") for logger in self.experiment.loggers]

    def _logger(self, plugin: Plugin[Logger], training: "Train") -> Logger:
        """A class gives each training a logger of its own. An instance is the caller's, and hears of them all."""
        if plugin.instance is not None:
            return plugin.instance
        usual = {"save_dir": str(self.folder), "name": slug(training.label)}
        return plugin.build(**{name: value for name, value in usual.items() if name not in plugin.given})

    def _sent(self, plugin: Plugin[Logger], training: "Train") -> Path:
        """A note that this logger has had this training."""
        which = plugin.stored if plugin.instance is None else id(plugin.instance)
        return training.folder / "parts" / f"logged-{digest([which, self.folder])}"

    @contextmanager
    def _tracking(self, tracker: Tracker, training: "Train") -> Iterator[list[Logger]]:
        with tracker.running(training.label, "train", _config(training)):
            yield tracker.loggers()
            tracker.send(lambda run: run.log_artifact(training.checkpoint, name=training.key, type="model"))

    @contextmanager
    def live(self, training: "Train", resuming: bool) -> Iterator[list[Logger]]:
        """The loggers for a Trainer."""
        tracker = Tracker(self.experiment, training.key, training.folder / "parts")
        own = [self._logger(plugin, training) for plugin in self.plugins]
        # If W&B missed the start, `catch_up` sends it the whole history instead.
        if runtime.rank() == 0 and (tracker.state or not resuming):
            with self._tracking(tracker, training) as tracked:
                yield own + tracked
        else:
            yield own
        for plugin in self.plugins if runtime.rank() == 0 else ():
            write(self._sent(plugin, training), "")

    def catch_up(self, training: "Train") -> None:
        """For a training that was done without a logger, or while W&B was failing."""
        for plugin in (plugin for plugin in self.plugins if not self._sent(plugin, training).exists()):
            with reporting_plugin_errors(f"{plugin.name} failed", passing=(OSError,)):
                logger = self._logger(plugin, training)
                logger.log_hyperparams(_config(training))
                _replay(training, logger)
                logger.finalize("success")
            write(self._sent(plugin, training), "")
        tracker = Tracker(self.experiment, training.key, training.folder / "parts")
        if (state := tracker.state) != "finished":
            with self._tracking(tracker, training) as loggers:
                for logger in () if state else loggers:
                    _replay(training, logger)
