"""What happens between training steps: curves, checks, checkpoints and stopping."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import torch.distributed as dist
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from rawvid import interruption
from rawvid.benchmark.report.escaping import csv_lines
from rawvid.errors import RawvidError
from rawvid.files import seed_from, write
from rawvid.models.recipe import read_tensors, write_tensors

_LOSS_POINTS, _VALIDATION_POINTS = 50, 5
_LATEST, _PREVIOUS = "resume.ckpt", "resume-previous.ckpt"


class SafeCheckpoints(TorchCheckpointIO):
    """Atomic, never unpickled, and with the one before kept in case the disk damages the last."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path).exists():
            Path(path).replace(Path(path).with_name(_PREVIOUS))
        write_tensors(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_tensors(Path(path))


def resume_point(folder: Path) -> Path | None:
    """The newest checkpoint that opens. A damaged one is removed, lest it be kept in place of a sound one."""
    for path in (folder / _LATEST, folder / _PREVIOUS):
        try:
            read_tensors(path)
        except RawvidError:
            path.unlink(missing_ok=True)
        else:
            return path
    return None


def discard_resume_points(folder: Path) -> None:
    for name in (_LATEST, _PREVIOUS):
        (folder / name).unlink(missing_ok=True)


class TrainingMonitor(Callback):
    def __init__(
        self,
        label: str,
        folder: Path,
        seed: int,
        checkpoint_seconds: float,
        on_row: Callable[[list[dict[str, float]]], None],
        on_progress: Callable[[float], None],
    ) -> None:
        self.label, self.folder, self.seed, self.checkpoint_seconds = label, folder, seed, checkpoint_seconds
        self.on_row, self.on_progress = on_row, on_progress
        self.history: list[dict[str, float]] = []
        self.recent: list[dict[str, float]] = []
        self.seconds = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "recent": self.recent, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.recent, self.seconds = (state_dict[key] for key in ("history", "recent", "seconds"))

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Lightning's SIGTERM handler starts a collective that the other ranks never join, then exits with code 0.
        interruption.take_back()
        if not self.history:
            self._add_row(trainer, {"step": 0, **self._validate(trainer, pl_module)})
        self._saved = self._clock = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        # For plugins that draw from the global generator.
        torch.default_generator.manual_seed(seed := seed_from(self.seed, trainer.global_step, trainer.global_rank))
        if pl_module.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        step, steps = trainer.global_step, trainer.max_steps
        signal, save = self._share(trainer, outputs["terms"])
        self.seconds += time.monotonic() - self._clock
        validate = step == steps or step % math.ceil(steps / _VALIDATION_POINTS) == 0
        if validate or step % math.ceil(steps / _LOSS_POINTS) == 0:
            names = dict.fromkeys(name for terms in self.recent for name in terms)
            losses = {f"loss/{name}": fmean(terms[name] for terms in self.recent if name in terms) for name in names}
            self.recent = []
            self._add_row(trainer, {"step": step, **losses, **(self._validate(trainer, pl_module) if validate else {})})
        if save or signal or step == steps:
            if not all(parameter.isfinite().all() for parameter in pl_module.parameters()):
                raise self._diverged("the weights are", step)
            if trainer.is_global_zero:
                self._write_log()
            if step < steps:
                trainer.save_checkpoint(self.folder / _LATEST, weights_only=False)
                self._saved = time.monotonic()
                if signal:
                    raise interruption.Interrupted(signal)
        self.on_progress(step / steps)
        self._clock = time.monotonic()

    def _share(self, trainer: Trainer, terms: dict[str, torch.Tensor]) -> tuple[int, bool]:
        """Note the loss over all ranks, and agree on whether a signal came and whether to save."""
        wishes = torch.tensor([interruption.received(), time.monotonic() - self._saved >= self.checkpoint_seconds])
        values = torch.stack([term.float() for term in terms.values()]).cpu() / trainer.world_size
        if trainer.world_size > 1:
            dist.all_reduce(values)
            dist.all_reduce(wishes, dist.ReduceOp.MAX)
        self.recent.append(dict(zip(terms, values.tolist(), strict=True)))
        if broken := [name for name, value in self.recent[-1].items() if not math.isfinite(value)]:
            raise self._diverged(f"loss term '{broken[0]}' is", trainer.global_step)
        return int(wishes[0]), bool(wishes[1])

    def _diverged(self, what: str, step: int) -> RawvidError:
        return RawvidError(
            f"{self.label}: {what} not finite at step {step}. Lower the learning rate (train.lr, train.pretrain_lr), "
            "try --precision 32, or mend the objective. Finished stages are kept."
        )

    def _validate(self, trainer: Any, model: Any) -> dict[str, float]:
        data = trainer.datamodule
        if not (data.validation and trainer.is_global_zero):
            return {}
        samples = model.transfer_batch_to_device(next(iter(data.val_dataloader())), model.device, 0)
        psnr = model.eval().validation_psnr(data.validation.assemble(samples)).item()
        model.train()
        return {"val/psnr": psnr} if math.isfinite(psnr) else {}

    def _add_row(self, trainer: Trainer, row: dict[str, float]) -> None:
        self.history.append(row)
        if trainer.is_global_zero:
            self.on_row(self.history)

    def _write_log(self) -> None:
        names = list(dict.fromkeys(name for row in self.history for name in row))
        write(self.folder / "log.csv", csv_lines([names, *(map(row.get, names) for row in self.history)]))
