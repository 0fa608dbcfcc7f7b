"""The check that an objective's author runs in their own tests."""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from rawvid.batch import Batch
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone
from rawvid.models.module import Denoiser
from rawvid.models.preflight import made_up_batch, trial_prediction, trial_step
from rawvid.models.recipe import Recipe, read_checkpoint, read_tensors, restore, save, write_tensors
from rawvid.plugins import Plugin

_BATCH, _CROP, _SECONDS = 4, 32, 180


def _recipe(objective: Any, backbone: Any, channels: int) -> Recipe:
    plugin = Plugin(objective, Objective, "objectives")
    blind = plugin.build(channels=channels).needs.blind_spot
    return Recipe(Plugin(backbone, Backbone, "backbones"), plugin, channels, blind)


def _batch(model: Denoiser, channels: int, indices: range = range(_BATCH)) -> Batch:
    return made_up_batch(
        model.objective.needs, model.net.window, channels, "GBRG" if channels == 1 else None, _CROP, indices
    )


def _gradient(model: nn.Module) -> Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.grad is not None])


def check_objective(
    objective: type[Objective] | str | dict[str, Any],
    backbone: str | dict[str, Any] = "udvd",
    channels: int = 1,
    supervised: bool = False,
) -> None:
    """Raise `RawvidError` unless the objective keeps the contract. It takes some seconds.

    Its loss and gradients are finite, also under autocast; it asks for no clean frames unless `supervised`;
    it predicts the same after a checkpoint; and it trains in two processes. If two processes give another
    gradient than one, that is a warning.
    """
    if isinstance(objective, type):
        module = objective.__module__
        objective = f"{module if '.' in module else inspect.getfile(objective)}:{objective.__name__}"
    recipe = _recipe(objective, backbone, channels)
    model, name = recipe.build(), recipe.objective.name
    if model.objective.needs.clean and not supervised:
        raise RawvidError(f"{name} asks for clean frames. Drop Needs(clean=True), or check it with supervised=True.")
    trial_step(recipe.build(), _batch(model, channels), torch.bfloat16)
    trial_step(model, _batch(model, channels))
    gradient = _gradient(model)
    with tempfile.TemporaryDirectory() as scratch:
        _check_checkpoint(recipe, model, Path(scratch))
        shared = _two_process_gradient([objective, backbone, channels], name, Path(scratch))
    if shared.shape != gradient.shape or (shared - gradient).norm() > 1e-3 * gradient.norm():
        warnings.warn(
            f"{name} gives another gradient in two processes than in one, so results will depend on the devices. "
            "Draw random numbers through batch.random, and make each term a mean over samples.",
            stacklevel=2,
        )


def _check_checkpoint(recipe: Recipe, model: Denoiser, folder: Path) -> None:
    torch.optim.Adam(model.parameters()).step()
    with reporting_plugin_errors(f"{recipe.objective.name} cannot be saved and loaded"):
        save(folder / "model.ckpt", recipe, model)
        restored = restore(recipe.build(seed=1), read_checkpoint(folder / "model.ckpt"))
    predictions = []
    for version in (model.eval(), restored):
        with torch.random.fork_rng([]):
            predictions.append(trial_prediction(version, _batch(model, recipe.channels)))
    if not torch.equal(*predictions):
        raise RawvidError(
            f"{recipe.objective.name} predicts differently after a checkpoint. Keep its state in parameters or buffers."
        )


def _two_process_gradient(arguments: list[Any], name: str, folder: Path) -> Tensor:
    command = [sys.executable, "-P", "-m", __name__, json.dumps(arguments), str(folder)]
    log = folder / "log.txt"
    with log.open("w") as errors:
        loopback = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
        processes = [subprocess.Popen([*command, str(rank)], stderr=errors, env=loopback) for rank in range(2)]
    try:
        failed = any(process.wait(_SECONDS) for process in processes)
    except subprocess.TimeoutExpired:
        failed = True
    finally:
        for process in processes:
            process.kill()
            process.wait()
    if failed:
        raise RawvidError(f"{name} failed or hung in two processes:\n{log.read_text()[-2000:]}")
    return read_tensors(folder / "gradient.pt")["gradient"]


class _Loss(nn.Module):
    def __init__(self, model: Denoiser) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Any:
        return sum(self.model.loss_terms(batch).values())


def _be_rank(arguments: list[Any], folder: Path, rank: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=2)
    recipe = _recipe(*arguments)
    model = recipe.build()
    shared = nn.parallel.DistributedDataParallel(_Loss(model), find_unused_parameters=True)
    # DDP reports some faults only on the step after them.
    for _ in range(2):
        model.zero_grad()
        shared(_batch(model, recipe.channels, range(rank * _BATCH // 2, (rank + 1) * _BATCH // 2))).backward()
    if rank == 0:
        write_tensors(folder / "gradient.pt", {"gradient": _gradient(model)})
    dist.barrier()
    # Freeing DDP can deadlock with a Gloo thread that waits for the interpreter's lock.
    os._exit(0)


if __name__ == "__main__":
    _be_rank(json.loads(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
