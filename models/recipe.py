"""What it takes to build a denoiser again, and the checkpoint file that holds one."""

import argparse
import io
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rawvid import files
from rawvid.errors import RawvidError, reading
from rawvid.losses.objective import Objective
from rawvid.models.authors import from_authors
from rawvid.models.backbone import Backbone
from rawvid.models.inference import predicts_plainly
from rawvid.models.module import Denoiser
from rawvid.plugins import Plugin, installed

FORMAT_VERSION = 1
STARTER = Path(str(package_files("rawvid.models") / "starter.ckpt"))
_REMEDY = "Give a checkpoint that rawvid wrote, and the plugins it was trained with."
_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_PLAIN_VALUES: list[Any] = [argparse.Namespace, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]
_PLAIN_VALUES += [_NUMPY_SCALAR, (_NUMPY_SCALAR, "numpy.core.multiarray.scalar")]
"""The UDVD authors' files hold their options and best score beside the weights."""


@dataclass(frozen=True)
class Recipe:
    backbone: Plugin[Backbone]
    objective: Plugin[Objective]
    channels: int = 1
    blind: bool = False
    cfa: str | None = None
    """The pattern of the frames that it gets."""

    @property
    def identity(self) -> Any:
        return [self.backbone.identity, self.objective.identity, self.channels, self.blind]

    def build(self, seed: int = 0, **optimisation: Any) -> Denoiser:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            net = self.backbone.build(channels=self.channels, blind=self.blind, cfa=self.cfa)
            return Denoiser(net, self.objective.build(channels=self.channels, net_window=net.window), **optimisation)


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    # Through memory, so that a full disk is an ordinary OSError.
    torch.save(content, buffer := io.BytesIO())
    files.write(path, buffer.getvalue())


def read_tensors(path: Path) -> Any:
    """Tensors and plain values only: nothing in the file is executed."""
    with reading(path, "Give a checkpoint that rawvid wrote."):
        try:
            with torch.serialization.safe_globals(_PLAIN_VALUES):
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError("it is damaged, or holds more than tensors and plain values") from error


def save(path: Path, recipe: Recipe, model: Denoiser, **notes: Any) -> None:
    def weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
        return {name: value.cpu() for name, value in module.state_dict().items()}

    content = {
        "format_version": FORMAT_VERSION,
        "backbone": recipe.backbone.settings,
        "objective": recipe.objective.settings,
        "predicts_plainly": predicts_plainly(model.objective),
        "channels": recipe.channels,
        "blind": recipe.blind,
        "cfa": recipe.cfa,
        "state_dict": weights(model.net),
        "objective_state_dict": weights(model.objective),
    }
    write_tensors(path, content | notes)


def locate(checkpoint: Path | str | None) -> Path:
    return STARTER if checkpoint in (None, "starter") else Path(str(checkpoint)).expanduser()


def read_checkpoint(path: Path) -> dict[str, Any]:
    content = read_tensors(path)
    if not (isinstance(content, dict) and "format_version" in content):
        content = from_authors(content)
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise RawvidError(
            f"{path}: is neither a rawvid nor a UDVD checkpoint. Give one from a run's checkpoints folder."
        )
    if content["format_version"] > FORMAT_VERSION:
        raise RawvidError(f"{path}: has format version {content['format_version']}, which is newer. Upgrade rawvid.")
    return content


def restore(model: Denoiser, content: dict[str, Any]) -> Denoiser:
    model.net.load_state_dict(content["state_dict"])
    if type(model.objective) is not Objective:
        model.objective.load_state_dict(content["objective_state_dict"])
    return model.eval()


def trusted_settings(path: Path, settings: dict[str, Any], group: str, plugins: Sequence[str]) -> dict[str, Any]:
    """A checkpoint may name installed plugins. Any other code runs only if the user names it too."""
    name = settings["class"]
    if name in installed(group):
        return settings
    class_name = re.split("[.:]", name)[-1]
    for plugin in plugins:
        if re.split("[.:]", plugin)[-1] == class_name:
            return settings | {"class": plugin}
    raise RawvidError(f"{path}: needs the code of {name}. If you trust it, add --plugin FILE.py:{class_name}.")


def read_recipe(path: Path, plugins: Sequence[str] = ()) -> Recipe:
    content = read_checkpoint(path)
    with reading(path, _REMEDY):
        plain = f"{Objective.__module__}.Objective"
        objective = (
            plain
            if content["predicts_plainly"]
            else trusted_settings(path, content["objective"], "objectives", plugins)
        )
        return Recipe(
            Plugin(trusted_settings(path, content["backbone"], "backbones", plugins), Backbone, "backbones"),
            Plugin(objective, Objective, "objectives"),
            content["channels"],
            content["blind"],
            content.get("cfa"),
        )


def load(path: Path | str, plugins: Sequence[str] = (), **changes: Any) -> Denoiser:
    """The denoiser in a checkpoint, on the CPU. `plugins` names any classes it needs that are not installed."""
    path = locate(path)
    recipe = replace(read_recipe(path, plugins), **changes)
    with reading(path, _REMEDY):
        return restore(recipe.build(), read_checkpoint(path))
