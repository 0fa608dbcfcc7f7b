"""One training step on made-up data, which finds a plugin's faults before any real training."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.models.module import Denoiser
from rawvid.sensor.noise import PoissonGaussian


def made_up_batch(needs: Needs, window: int, channels: int, cfa: str | None, crop: int, indices: range) -> Batch:
    """A smooth static scene for each index, with just what `needs` declares."""
    offsets, noise = needs.frame_offsets(window), PoissonGaussian(2e-3, 1e-4)
    cleans, noisies = [], []
    for index in indices:
        generator = torch.Generator().manual_seed(index)
        coarse = 0.1 + 0.4 * torch.rand(1, channels, 4, 4, generator=generator)
        cleans.append(F.interpolate(coarse, (crop, crop), mode="bilinear")[0])
        noisies.append(noise(cleans[-1].expand(len(offsets), -1, -1, -1), generator))
    served: dict[str, object] = {}
    if needs.clean:
        served["clean"] = torch.stack(cleans)
    if needs.noise_model:
        served["noise_model"] = noise
    if needs.flow_from is not None:
        served["flow"] = torch.full((len(indices), 2, crop, crop), 0.25)
        served["mask"] = torch.ones(len(indices), 1, crop, crop)
    return Batch(torch.stack(noisies), offsets, cfa, list(indices), list(indices), served)


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_describe(term)}" for name, term in value.items()) + "}"
    return f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def trial_step(model: Denoiser, batch: Batch, dtype: torch.dtype | None = None) -> None:
    """Leaves the gradients in `model`."""
    name = type(model.objective).__name__
    with reporting_plugin_errors(f"{name} failed on a trial batch"):
        with torch.autocast(batch.noisy.device.type, dtype, enabled=dtype is not None):
            terms = model.loss_terms(batch)
        scalars = isinstance(terms, dict) and all(isinstance(t, Tensor) and t.ndim == 0 for t in terms.values())
        if not (scalars and terms and all(isinstance(key, str) for key in terms)):
            raise RawvidError(
                f'{name}.forward returned {_describe(terms)}. Return named scalar tensors, as in {{"l2": loss}}.'
            )
        if broken := [key for key, term in terms.items() if not term.isfinite()]:
            raise RawvidError(
                f"{name}: loss term '{broken[0]}' is not finite on a trial batch. Guard roots and divisions."
            )
        if (loss := torch.stack([term.float() for term in terms.values()]).sum()).requires_grad:
            loss.backward()
    if all(parameter.grad is None for parameter in model.net.parameters()):
        raise RawvidError(
            f"{name}: no gradient reaches the network. Compute the loss from net(...), without detaching it."
        )
    if not all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None):
        raise RawvidError(f"{name}: the gradient is not finite on a trial batch. Guard roots and divisions at zero.")


@torch.no_grad()
def trial_prediction(model: Denoiser, batch: Batch) -> Tensor:
    name = type(model.objective).__name__
    frames = batch.noisy[:, [place % len(batch.offsets) for place in range(model.net.window)]]
    with reporting_plugin_errors(f"{name}.predict failed on a trial batch"):
        output = model(frames)
        maps = list(model.objective.explain(model.net, frames).values())
    for value in (output, *maps):
        if not isinstance(value, Tensor) or value.shape != frames[:, 0].shape:
            raise RawvidError(
                f"{name} on {type(model.net).__name__} predicted {_describe(value)}. Return {_describe(frames[:, 0])}."
            )
    return output
