"""A trial on made-up data, which finds a plugin's faults before any real training."""

import io
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.models.inference import Inference, denoise_clip, made_up_clip
from rawvid.models.optimisation import build_optimizer
from rawvid.models.predictor import Predictor
from rawvid.models.recipe import Recipe
from rawvid.models.tensor_files import read_tensors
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
    clean = torch.stack(cleans)[:, None].repeat(1, len(needs.clean_offsets), 1, 1, 1)
    motion = torch.tensor([0.25, 0.25, 1]).view(3, 1, 1).repeat(len(indices), len(needs.flow_offsets), 1, crop, crop)
    served = needs.serve(clean if needs.clean_offsets else None, motion if needs.flow_offsets else None, noise)
    return Batch(torch.stack(noisies), offsets, cfa, list(indices), list(indices), served)


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_describe(term)}" for name, term in value.items()) + "}"
    return f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def trial_step(model: Predictor, batch: Batch, dtype: torch.dtype | None = None) -> None:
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
def _trial_prediction(model: Predictor, batch: Batch) -> None:
    name = type(model.objective).__name__
    frames = batch.noisy[:, [place % len(batch.offsets) for place in range(model.net.window)]]
    with reporting_plugin_errors(f"{name}.predict failed on a trial batch"), model.given_batch(batch):
        output = model(frames)
        maps = list(model.objective.explain(model.net, frames).values())
    for value in (output, *maps):
        if not isinstance(value, Tensor) or value.shape != frames[:, 0].shape:
            raise RawvidError(
                f"{name} on {type(model.net).__name__} predicted {_describe(value)}. Return {_describe(frames[:, 0])}."
            )


def _odd_clip(model: Predictor, crop: int) -> Tensor:
    """The output for a clip whose sides are odd, and not multiples of 4 once they are even."""
    side = math.ceil(crop / 4) * 4
    clip = made_up_clip((2, model.channels or 1, side + 1, side + 13), model.cfa)
    subject = (
        f"{type(model.net).__name__} with {type(model.objective).__name__} trains on crops of {crop}, but failed on "
        f"a clip of {side + 13}x{side + 1}. If the backbone needs multiples of N, give it `alignment = N`. The error"
    )
    with reporting_plugin_errors(subject), torch.random.fork_rng([]):
        # One frame at a time, for a backbone with state to be handed it back.
        settings = Inference(chunk=1 if model.net.clip_to_clip else None)
        return torch.stack(list(denoise_clip(model.eval(), clip, settings)))


def _reloaded(model: Predictor, recipe: Recipe) -> Predictor:
    name, fresh = type(model.objective).__name__, recipe.build(seed=1).to(model.runs_on)
    if made_late := sorted(model.state_dict().keys() - fresh.state_dict().keys()):
        raise RawvidError(
            f"{name}: '{made_late[0]}' is made during training, so no checkpoint could be loaded. "
            "Make it in the constructor or, if it needs the network, in setup(self, net)."
        )
    with reporting_plugin_errors(f"{name} on {type(model.net).__name__} cannot be saved and loaded"):
        torch.save(model.state_dict(), file := io.BytesIO())
        try:
            fresh.load_state_dict(read_tensors(io.BytesIO(file.getvalue())))
        except RawvidError as error:
            raise ValueError("its state holds more than tensors and plain values") from error
    return fresh


def preflight(recipe: Recipe, model: Predictor, batch: Batch, dtype: torch.dtype | None = None) -> None:
    """Train `model`, which `recipe` built, for one step. Then save it, load it, and denoise a clip of an odd size."""
    name, crop = type(model.objective).__name__, batch.noisy.shape[-1]
    trial_step(model, batch, dtype)
    with reporting_plugin_errors(f"{name} failed in parameter_groups or after_step"):
        build_optimizer(model, "adam", 1e-4).step()
        model.after_step(0.5)
    _trial_prediction(model.eval(), batch)
    if not torch.allclose(_odd_clip(model, crop), _odd_clip(_reloaded(model, recipe), crop), atol=1e-6):
        raise RawvidError(
            f"{name} on {type(model.net).__name__} predicts differently after a checkpoint. "
            "Keep their state in parameters or buffers."
        )
