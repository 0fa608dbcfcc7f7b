"""The stage that trains one network."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from rawvid import interruption, runtime
from rawvid.batch import Batch
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.report.tracking import Tracker
from rawvid.benchmark.stages.monitor import SafeCheckpoints, TrainingMonitor, discard_resume_points, resume_point
from rawvid.datamodules.footage import Footage
from rawvid.errors import reporting_plugin_errors
from rawvid.files import file_digest, read_json, seed_from, write_json
from rawvid.models.module import Denoiser
from rawvid.models.preflight import made_up_batch, trial_prediction, trial_step
from rawvid.models.recipe import Recipe, read_checkpoint, restore, save
from rawvid.stage import Cost, Stage

_TIMED_STEPS = 3
_REHEARSED_SAMPLES = 4


def serve(experiment: Experiment, footage: Footage, recipe: Recipe, steps: int, **settings: Any) -> Footage:
    """`footage` as the recipe's objective needs it. `settings` change any field of `Serving`."""
    train, model = experiment.train, recipe.build()
    usual = {
        "window": model.net.window,
        "crop": train.crop,
        "batch": train.batch,
        "workers": experiment.launch.loader_workers,
        "steps_per_epoch": steps,
        "noise_model": train.noise_model,
        "flow": train.flow,
        "pixels": steps * train.batch * train.crop**2,
    }
    return footage.serving(model.objective.needs, **usual | settings)


class Weights(Stage):
    """A checkpoint that training starts from."""

    kind = "weights"

    def __init__(self, cache: Path, checkpoint: Path) -> None:
        super().__init__(cache, "Starting weights", file_digest(checkpoint))
        self.checkpoint = checkpoint

    def run(self, part: int) -> None:
        """It exists already."""


class Train(Stage):
    kind = "train"
    collective = True

    def __init__(
        self,
        experiment: Experiment,
        label: str,
        recipe: Recipe,
        data: Footage,
        lr: float,
        start: "Train | Weights | None" = None,
    ) -> None:
        self.experiment, self.recipe, self.data, self.lr, self.start = experiment, recipe, data, lr, start
        served = data.settings
        self.steps, self.seed = served.steps_per_epoch, served.seed
        self.config = {
            "steps": self.steps,
            "batch": served.batch,
            "crop": served.crop,
            "optimizer": experiment.train.optimizer,
            "lr": lr,
            "precision": experiment.launch.precision,
            "data_seed": self.seed,
        }
        super().__init__(
            experiment.cache, label, [recipe.identity, data.feed.identity, self.config], [*data.stages, start]
        )
        self.checkpoint = self.folder / "model.ckpt"

    def _fresh_model(self) -> Denoiser:
        return self.recipe.build(seed_from("init", self.seed), optimizer=self.experiment.train.optimizer, lr=self.lr)

    def load(self) -> Denoiser:
        return restore(self.recipe.build(), read_checkpoint(self.checkpoint))

    def result(self) -> dict[str, Any]:
        return read_json(self.folder / "training.json")

    def _trainer(self, monitor: TrainingMonitor) -> Trainer:
        device, world = runtime.device(), runtime.world_size()
        # Naming the cluster environment stops Lightning from launching processes or taking over Slurm's signals.
        plugins: list[Any] = [SafeCheckpoints(), TorchElasticEnvironment() if world > 1 else LightningEnvironment()]
        precision = runtime.resolve_precision(self.experiment.launch.precision)
        if precision == "bf16-mixed":
            plugins.append(MixedPrecision(precision, device.type))
        elif precision == "16-mixed":
            plugins.append(MixedPrecision(precision, device.type, torch.amp.GradScaler(device.type)))
        local = int(os.environ["LOCAL_WORLD_SIZE"]) if world > 1 else 1
        return Trainer(
            accelerator=device.type,
            devices=local,
            num_nodes=world // local,
            strategy=DDPStrategy(find_unused_parameters=True) if world > 1 else "auto",
            plugins=plugins,
            max_steps=self.steps,
            callbacks=[monitor],
            default_root_dir=self.folder,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            limit_val_batches=0,
            use_distributed_sampler=False,
        )

    def run(self, part: int) -> None:
        model, leads = self._fresh_model(), runtime.rank() == 0
        if self.start:
            model.net.load_state_dict(read_checkpoint(self.start.checkpoint)["state_dict"])
        if self.experiment.launch.compile:
            model.net.compile()
        tracker = self._tracker()
        unsent = [] if tracker.state else [0]

        def on_row(history: list[dict[str, float]]) -> None:
            for row in history[unsent.pop() if unsent else -1 :]:
                tracker.log(row)

        def on_progress(fraction: float) -> None:
            if leads:
                self.report(part, fraction)

        monitor = TrainingMonitor(
            self.label, self.folder, self.seed, self.experiment.launch.checkpoint_seconds, on_row, on_progress
        )
        with self._tracking(tracker) if leads else nullcontext():
            with interruption.handling(deferred=True):
                self._fit(model, monitor)
                if leads:
                    self._finish(model, monitor)
            if leads:
                self._send_checkpoint(tracker)

    def _fit(self, model: Denoiser, monitor: TrainingMonitor) -> None:
        trainer = self._trainer(monitor)
        with reporting_plugin_errors(f"{self.label} failed", passing=(OSError,)):
            trainer.fit(model, datamodule=self.data, ckpt_path=resume_point(self.folder), weights_only=True)

    def _finish(self, model: Denoiser, monitor: TrainingMonitor) -> None:
        save(self.checkpoint, self.recipe, model, training=self.config)
        precision = runtime.resolve_precision(self.experiment.launch.precision)
        summary = {"seconds": monitor.seconds, "precision": precision, "hardware": runtime.hardware()}
        write_json(self.folder / "training.json", {"steps": self.steps, **summary, "history": monitor.history})
        discard_resume_points(self.folder)

    def _tracker(self) -> Tracker:
        return Tracker(self.experiment, self.key, self.folder)

    def _tracking(self, tracker: Tracker) -> Any:
        plugins = {"backbone": self.recipe.backbone.settings, "objective": self.recipe.objective.settings}
        return tracker.running(self.label, "train", {**self.config, **plugins, "blind": self.recipe.blind})

    def _send_checkpoint(self, tracker: Tracker) -> None:
        tracker.send(lambda run: run.log_artifact(self.checkpoint, name=self.key, type="model"))

    def send_to_wandb(self) -> None:
        """For a stage that was trained without W&B, or while W&B was failing."""
        tracker = self._tracker()
        if (state := tracker.state) != "finished":
            with self._tracking(tracker):
                for row in [] if state else self.result()["history"]:
                    tracker.log(row)
                self._send_checkpoint(tracker)

    def _trial(self, samples: int) -> tuple[Denoiser, Batch, torch.dtype | None]:
        model, feed, served = self._fresh_model().to(runtime.device()), self.data.feed, self.data.settings
        batch = made_up_batch(feed.needs, feed.window, self.recipe.channels, feed.cfa, served.crop, range(samples))
        dtype = runtime.half_type(self.experiment.launch.precision)
        return model, batch.to(runtime.device()), dtype

    def preflight(self) -> None:
        model, batch, dtype = self._trial(min(self.data.settings.batch, _REHEARSED_SAMPLES))
        trial_step(model, batch, dtype)
        trial_prediction(model.eval(), batch)

    def estimate(self) -> Cost:
        model, batch, dtype = self._trial(self.data.settings.batch)
        trial_step(model, batch, dtype)
        start = time.perf_counter()
        for _ in range(_TIMED_STEPS):
            trial_step(model, batch, dtype)
        weights = sum(parameter.nbytes for parameter in model.parameters())
        return Cost((time.perf_counter() - start) / _TIMED_STEPS * self.steps, 2 * weights)
