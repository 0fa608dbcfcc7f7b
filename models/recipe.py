"""What it takes to build a denoiser afresh."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rawvid.files import file_digest
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone
from rawvid.models.checkpoints import load_plain_weights
from rawvid.models.predictor import Predictor
from rawvid.plugins import Plugin


@dataclass(frozen=True)
class Recipe:
    backbone: Plugin[Backbone]
    objective: Plugin[Objective]
    channels: int = 1
    blind: bool = False
    cfa: str | None = None
    """The pattern of the frames that it gets."""
    initial_weights: Path | None = None
    """A file with the backbone's plain `state_dict`."""

    @property
    def identity(self) -> Any:
        start = self.initial_weights and file_digest(self.initial_weights)
        return [self.backbone.identity, self.objective.identity, self.channels, self.blind, self.cfa, start]

    def build(
        self, seed: int = 0, weights: dict[str, Tensor] | None = None, kind: Callable[..., Any] = Predictor
    ) -> Any:
        """A `Predictor`, or this `kind` of one. The backbone gets `weights` before the objective may copy them."""
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            net = self.backbone.build(channels=self.channels, blind=self.blind, cfa=self.cfa)
            if self.initial_weights:
                load_plain_weights(net, self.initial_weights)
            if weights:
                net.load_state_dict(weights)
            objective = self.objective.build(channels=self.channels, net_window=net.window)
            return kind(net, objective, cfa=self.cfa, channels=self.channels)
