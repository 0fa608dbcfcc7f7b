"""Training the starter weights: `make starter`. Stop it at any time; the same command resumes."""

import argparse
import time
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from rawvid import runtime
from rawvid.losses.supervised import Supervised
from rawvid.models import checkpoints
from rawvid.models.muon import Muon
from rawvid.models.predictor import Predictor
from rawvid.models.recurrent import Recurrent
from rawvid.models.tensor_files import read_tensors, write_tensors
from rawvid.sensor.neighbour_flow import Flow
from scripts.any_camera import Clips, draw
from scripts.scenes import gather

_STEPS, _ANIMATED = 14_000, 900
_LR, _MOMENTUM, _WEIGHT_DECAY, _LARGEST_GRADIENT = 2e-3, 0.95, 0.05, 2.0
_WARM_UP, _DECAY = 60, 0.5
"""The rate rises for so many steps, stays level, and falls linearly over this last share of them."""
_SIDE_WEIGHT = 0.1
_LEAST_ERROR = 0.01
"""Of the noise's variance. Without it, the root would reward polishing a blank wall without end."""
_SAVE_SECONDS = 60


def clip_loss(net: Recurrent, clips: Clips) -> Tensor:
    """Each clip's RMS error over its noise, and a little of that for the first estimates and a mosaic's RGB."""
    frames, noise, flow = clips.noisy, clips.noise, Flow(clips.to_previous, clips.to_next)
    firsts = net.first_estimates(frames, noise, flow, frames.shape[1])
    first = torch.stack([state.picture for state in firsts], 1)
    final = torch.stack([state.picture for state in net.final_estimates(frames, noise, flow, firsts, None)], 1)
    variance = noise.variance(clips.clean).mean((1, 2, 3, 4))

    def relative_error(error: Tensor) -> Tensor:
        return 4 * (error.square().mean((1, 2, 3, 4)) / variance + _LEAST_ERROR).sqrt().mean()

    def recorded(picture: Tensor) -> Tensor:
        return net.as_recorded(picture - clips.clean, frames.shape[2])

    sides = (final - clips.clean, first - clips.clean) if clips.cfa else (recorded(first),)
    loss = relative_error(recorded(final)) + _SIDE_WEIGHT * sum(map(relative_error, sides))
    # A short clip's gradient is the noisier.
    return loss * min(1, frames.shape[1] / 4) ** 0.5


def save_starter(model: Predictor, out: Path, steps: int) -> None:
    """In half precision, for the wheel's sake. Loading widens the weights again."""
    settings = checkpoints.describe(model) | {"optimizer": "muon", "lr": _LR, "noise": None}
    weights = {name: value.cpu().half() for name, value in model.state_dict().items()}
    content = {"hyper_parameters": settings, "state_dict": weights, "global_step": steps}
    write_tensors(out, content | {"format_version": checkpoints.FORMAT_VERSION})


def train_starter(clips: Path, photographs: Path, out: Path, resume: Path, steps: int, animated: int) -> None:
    runtime.keep_freed_memory()
    torch.manual_seed(0)
    net = Recurrent()
    model = Predictor(net, Supervised()).to(runtime.device())
    optimizer, done = Muon(net.parameters(), _LR, _MOMENTUM), 0
    if resume.exists():
        saved = read_tensors(resume)
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    scenes, losses, saved_at = gather(clips, photographs, animated), [], time.monotonic()
    for step in range(done, steps):
        lr = optimizer.param_groups[0]["lr"] = _LR * min(1, (step + 1) / _WARM_UP, (steps - step) / (_DECAY * steps))
        batch = draw(*scenes, step).to(model.runs_on)
        with model.given(batch.cfa, None, runtime.half_type("auto")):
            loss = clip_loss(net, batch)
        optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(net.parameters(), _LARGEST_GRADIENT).isfinite():
            optimizer.step()
            for parameter in net.parameters():
                parameter.data.mul_(1 - lr * _WEIGHT_DECAY)
        losses.append(loss.item())
        if time.monotonic() - saved_at > _SAVE_SECONDS or step + 1 == steps:
            write_tensors(resume, {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "steps": step + 1})
            print(f"Step {step + 1} of {steps}: loss {fmean(losses):.3f}", flush=True)
            losses, saved_at = [], time.monotonic()
    save_starter(model, out, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, required=True, help="a folder of clips, each a folder of PNG frames")
    parser.add_argument("--photographs", type=Path, default=Path("/usr/share/backgrounds"))
    parser.add_argument("--out", type=Path, default=checkpoints.STARTER)
    parser.add_argument("--resume", type=Path, default=Path("runs/starter/resume.pt"), help="delete it to start afresh")
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--animated", type=int, default=_ANIMATED, help="scenes to make from pictures")
    train_starter(**vars(parser.parse_args()))
