"""The one LightningModule: a backbone, an objective and an optimiser."""

import math
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from rawvid.batch import Batch
from rawvid.errors import RawvidError
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone
from rawvid.models.muon import Muon
from rawvid.sensor.metrics import psnr

OptimizerName = Literal["muon", "adam"]
_WARM_UP = 0.05
_OPTIMIZERS = {"muon": Muon, "adam": torch.optim.Adam}


class Denoiser(LightningModule):
    """The learning rate rises over the first 5 % of the Trainer's steps, then falls linearly to zero."""

    def __init__(
        self, net: Backbone, objective: Objective, optimizer: OptimizerName = "muon", lr: float = 4e-3
    ) -> None:
        super().__init__()
        if objective.needs.blind_spot and not net.blind:
            raise RawvidError(
                f"{type(objective).__name__} needs a blind-spot network, and this {type(net).__name__} is not one. "
                "Use a backbone that takes blind=True, such as udvd."
            )
        self.net, self.objective, self.optimizer_name, self.lr = net, objective, optimizer, lr

    def forward(self, frames: Tensor) -> Tensor:
        """(B, window, C, H, W) to the denoised centre frame (B, C, H, W), normalised."""
        return self.objective.predict(self.net, frames)

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        """Under autocast, only the network runs in low precision."""
        device = batch.noisy.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        with self.net.computing_in(device, dtype):
            return self.objective(self.net, batch)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        terms = self.loss_terms(batch)
        values = {name: term.detach() for name, term in terms.items()}
        if self.logger:
            self.log_dict({f"loss/{name}": value for name, value in values.items()}, batch_size=len(batch.noisy))
        return {"loss": sum(terms.values()), "terms": values}

    def validation_psnr(self, batch: Batch) -> Tensor:
        with torch.no_grad(), torch.autocast(batch.noisy.device.type, enabled=False):
            return psnr(self(batch.noisy).clamp(0, 1), batch.clean).mean()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.log("val/psnr", self.validation_psnr(batch), batch_size=len(batch.noisy))

    def configure_optimizers(self) -> Any:
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise RawvidError("The learning rate schedule needs an end. Give the Trainer max_steps.")
        optimizer = _OPTIMIZERS[self.optimizer_name](self.parameters(), lr=self.lr)
        warm_up = math.ceil(_WARM_UP * steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / warm_up, (steps - step) / max(steps - warm_up, 1))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
