"""The check that an objective's author runs in their own tests."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor, nn

from rawvid import runtime
from rawvid.batch import Batch
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone
from rawvid.models.predictor import Predictor
from rawvid.models.preflight import made_up_batch, preflight, trial_step
from rawvid.models.recipe import Recipe
from rawvid.models.tensor_files import read_tensors, write_tensors
from rawvid.plugins import Plugin

_BATCH, _CROP, _SECONDS = 4, 32, 180
_RANK_SCRIPT = f"from rawvid.startup import start_with; start_with({__name__!r})._be_rank()"


def _recipe(objective: Any, backbone: Any, channels: int) -> Recipe:
    plugin = Plugin(objective, Objective, "objectives")
    blind = plugin.build(channels=channels).needs.blind_spot
    return Recipe(Plugin(backbone, Backbone, "backbones"), plugin, channels, blind, "GBRG" if channels == 1 else None)


def _batch(model: Predictor, channels: int, indices: range = range(_BATCH)) -> Batch:
    return made_up_batch(model.needs, model.net.window, channels, model.cfa, _CROP, indices)


def _gradient(model: nn.Module) -> Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.grad is not None])


@runtime.session()
def check_objective(
    objective: type[Objective] | Objective | str | dict[str, Any],
    backbone: type[Backbone] | Backbone | str | dict[str, Any] = "udvd",
    channels: int = 1,
    supervised: bool = False,
) -> None:
    """Raise `RawvidError` unless the objective keeps the contract. It takes some seconds.

    Its loss and gradients are finite, also under autocast; it asks for no clean frames unless `supervised`;
    it denoises an odd size, and the same after a checkpoint; and it trains in two processes. If two processes give
    another gradient than one, that is a warning.
    """
    recipe = _recipe(objective, backbone, channels)
    model, name = recipe.build(), recipe.objective.name
    if model.objective.needs.clean and not supervised:
        raise RawvidError(f"{name} asks for clean frames. Drop Needs(clean=True), or check it with supervised=True.")
    preflight(recipe, recipe.build(), _batch(model, channels), torch.bfloat16)
    trial_step(model, _batch(model, channels))
    gradient = _gradient(model)
    with tempfile.TemporaryDirectory() as scratch:
        shared = _two_process_gradient([objective, backbone, channels], name, Path(scratch))
    if shared.shape != gradient.shape or (shared - gradient).norm() > 1e-3 * gradient.norm():
        warnings.warn(
            f"{name} gives another gradient in two processes than in one, so results will depend on the devices. "
            "Draw random numbers through batch.random, and make each term a mean over samples.",
            stacklevel=3,
        )


def _two_process_gradient(arguments: list[Any], name: str, folder: Path) -> Tensor:
    # The classes themselves are sent, as importing the caller's script would run it again.
    with reporting_plugin_errors(f"{name} cannot be sent to another process"):
        (folder / "arguments.pickle").write_bytes(cloudpickle.dumps(arguments))
    command = [sys.executable, "-P", "-c", _RANK_SCRIPT, str(folder)]
    log = folder / "log.txt"
    with log.open("w") as errors:
        loopback = runtime.child_environment() | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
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
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Any:
        return sum(self.model.loss_terms(batch).values())


def _be_rank() -> None:
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=2)
    recipe = _recipe(*cloudpickle.loads((folder / "arguments.pickle").read_bytes()))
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
