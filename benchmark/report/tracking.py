"""Weights & Biases. It is imported only when asked for, and no failure of it stops a run."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger

from rawvid.benchmark.config.schema import Experiment
from rawvid.files import digest, slug, write


def _say(message: str) -> None:
    print(f"rawvid: {message}", file=sys.stderr, flush=True)


@contextmanager
def keeping_wandb_settings() -> Iterator[None]:
    """Takes back the environment variables that a run sets for W&B."""
    before = {name: os.environ.get(name) for name in ("WANDB_MODE", "WANDB_ERROR_REPORTING", "WANDB_SILENT")}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def go_offline_without_login(experiment: Experiment) -> None:
    """Called once, before any work. Workers inherit the choice through the environment."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    if os.environ.get("WANDB_MODE", "online") != "online":
        return
    from requests.utils import get_netrc_auth

    netrc = get_netrc_auth(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai"))
    if not (netrc or os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")):
        os.environ["WANDB_MODE"] = "offline"
        _say(
            "W&B has no login, so runs are kept offline. To upload them: "
            f"wandb login && wandb sync {experiment.out / 'wandb'}/offline-run-*"
        )


class Tracker:
    """One W&B run. Without `wandb.enabled`, or after a failure, every call does nothing."""

    def __init__(self, experiment: Experiment, run_id: str, notes: Path) -> None:
        self.experiment, self.run_id = experiment, run_id
        self.project = experiment.wandb.project or os.environ.get("WANDB_PROJECT") or "rawvid"
        mode = os.environ.get("WANDB_MODE", "online")
        place = str(experiment.out) if mode != "online" else experiment.wandb.entity
        self._note = notes / f"wandb-{digest([self.project, mode, place])}"
        self._run: Any = None

    @property
    def state(self) -> str:
        """What this destination has of the run: "", "started" or "finished"."""
        return self._note.read_text() if self._note.exists() else ""

    def _guarded(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except Exception as error:
            self._run = None
            _say(
                f"W&B failed ({type(error).__name__}: {error}). Work goes on; "
                "run again with --wandb to send what is missing."
            )
            self._note.unlink(missing_ok=True)

    def send(self, action: Callable[[Any], Any]) -> None:
        if self._run:
            self._guarded(lambda: action(self._run))

    def loggers(self) -> list[Logger]:
        """Within `running`: Lightning's logger for this run, if it began."""
        return [_GuardedWandbLogger(self, self._run)] if self._run else []

    @contextmanager
    def running(self, name: str, kind: str, config: dict[str, Any]) -> Iterator[None]:
        def start() -> None:
            import wandb

            self.experiment.out.mkdir(parents=True, exist_ok=True)
            self._run = wandb.init(
                id=self.run_id,
                resume="allow" if os.environ.get("WANDB_MODE", "online") == "online" else None,
                name=name,
                job_type=kind,
                group=f"{slug(self.experiment.name)}-{self.experiment.profile}",
                project=self.project,
                entity=self.experiment.wandb.entity,
                dir=self.experiment.out,
                config=config,
                reinit="create_new",
                settings=wandb.Settings(console="off", init_timeout=60),
            )
            self._run.define_metric("*", step_metric="trainer/global_step")
            write(self._note, "started")

        if self.experiment.wandb.enabled:
            self._guarded(start)
        try:
            yield
        except BaseException:
            self.send(lambda run: run.finish(exit_code=1))
            raise
        self.send(lambda run: run.finish())
        self.send(lambda _: write(self._note, "finished"))
        self._run = None


class _GuardedWandbLogger(WandbLogger):
    def __init__(self, tracker: Tracker, run: Any) -> None:
        super().__init__(experiment=run)
        self.tracker = tracker

    def log_metrics(self, metrics: Any, step: int | None = None) -> None:
        self.tracker.send(lambda _: WandbLogger.log_metrics(self, metrics, step))

    def log_hyperparams(self, params: Any) -> None:
        """The run began with its whole config."""
