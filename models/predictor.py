"""A backbone with its objective: all that inference needs. It imports no Lightning, which is slow to load."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rawvid.arguments import arguments_of
from rawvid.batch import Batch, Needs
from rawvid.errors import RawvidError
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone, Circumstances
from rawvid.plugins import Plugin
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.source_hash import source_hash


class Predictor(nn.Module):
    """
    Args:
        cfa: the Bayer pattern that the network is trained on. Other mosaics are shifted to it.
        channels: of the frames that it is trained on; by default the backbone's argument of that name.
    """

    _place: Tensor

    def __init__(
        self, net: Backbone, objective: Objective, cfa: str | None = None, channels: int | None = None
    ) -> None:
        super().__init__()
        if objective.needs.blind_spot and not net.blind:
            raise RawvidError(
                f"{type(objective).__name__} needs a blind-spot network, and this {type(net).__name__} is not one. "
                "Use a backbone that takes blind=True, such as udvd."
            )
        objective.setup(net)
        arguments = arguments_of(net)
        self.net, self.objective = net, objective
        self.cfa, self.channels = cfa or arguments.get("cfa"), channels or arguments.get("channels")
        self.register_buffer("_place", torch.empty(0), persistent=False)
        # An objective's copies of the network, such as a teacher, run under the same circumstances.
        self._backbones = [(x, bool(arguments_of(x).get("cfa"))) for x in self.modules() if isinstance(x, Backbone)]

    @property
    def runs_on(self) -> torch.device:
        return self._place.device

    @property
    def needs(self) -> Needs:
        """The objective's, with what the backbone adds."""
        needs = self.objective.needs
        return replace(needs, noise_model=True) if self.net.takes_noise else needs

    @property
    def predicts_plainly(self) -> bool:
        """Whether the network's output is the result, so that inference needs none of the objective's code."""
        kind = type(self.objective)
        return kind.predict is Objective.predict and kind.refine is Objective.refine

    @property
    def source(self) -> list[str]:
        """Changes when the code of the backbone or the objective is edited."""
        return [source_hash(type(part)) for part in (self.net, self.objective)]

    def pattern_for(self, cfa: str | None) -> str | None:
        """The pattern in which the network should get frames of this one."""
        return cfa and (self.cfa or cfa)

    def for_pattern(self, cfa: str | None) -> "Predictor":
        """With the backbone constructed anew, if that is how it learns of another pattern."""
        if cfa == self.cfa or "cfa" not in arguments_of(self.net):
            return self
        net = Plugin(self.net, Backbone, "backbones").build(cfa=cfa)
        other = Predictor(net, copy.deepcopy(self.objective), cfa, self.channels)
        other.load_state_dict(self.state_dict())
        return other.to(self.runs_on).train(self.training)

    @contextmanager
    def given(
        self, cfa: str | None, noise: NoiseCurve | None, half: torch.dtype | None = None, tile: int | None = None
    ) -> Iterator[None]:
        """Tell the network about the frames at hand. Within this block, nothing else runs under autocast."""
        outer = self.net.circumstances
        for net, constructed_with_cfa in self._backbones:
            net.circumstances = Circumstances(self.runs_on.type, half, noise, tile)
            if not constructed_with_cfa:
                net.cfa = cfa
        try:
            with torch.autocast(self.runs_on.type, enabled=False):
                yield
        finally:
            for net, _ in self._backbones:
                net.circumstances = outer

    def given_batch(self, batch: Batch, half: torch.dtype | None = None) -> Any:
        noise = batch.noise_model.curve() if self.net.takes_noise else None
        return self.given(batch.cfa, noise, half)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, window, C, H, W) to the denoised centre frame (B, C, H, W), normalised."""
        return self.objective.predict(self.net, frames)

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        """Under autocast, only the network runs in low precision."""
        device = batch.noisy.device.type
        with self.given_batch(batch, torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None):
            return self.objective(self.net, batch)

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        with torch.autocast(self.runs_on.type, enabled=False):
            self.objective.after_step(self.net, progress)
