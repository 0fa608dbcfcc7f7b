"""The recurrent backbone's two steps as modules of plain tensors, for export, and the loop that drives them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rawvid.models.recurrent import Recurrent, State
from rawvid.models.recurrent_step import FEATURES
from rawvid.sensor.neighbour_flow import Flow
from rawvid.sensor.noise_curve import NoiseCurve

BACKWARD_INPUTS = ("frame", "noise", "correlation", "flow", "neighbour_picture", "neighbour_features")
FORWARD_INPUTS = (*BACKWARD_INPUTS, "first_picture", "first_features")
NO_NEIGHBOUR = 1e6
"""A flow that leaves the frame. It stands for the clip's end, so that one graph serves all frames."""
Graph = Callable[..., list[Tensor]]


def _curve(noise: Tensor, correlation: Tensor) -> NoiseCurve:
    a, b, offset = noise[..., None, None].unbind()
    return NoiseCurve(a, b, offset, correlation[:, None, None])


class BackwardGraph(nn.Module):
    def __init__(self, net: Recurrent) -> None:
        super().__init__()
        self.net = net

    def forward(
        self, frame: Tensor, noise: Tensor, correlation: Tensor, flow: Tensor, *later: Tensor
    ) -> tuple[Tensor, ...]:
        return tuple(self.net.step_back(frame, _curve(noise, correlation), State(*later), flow))


class ForwardGraph(BackwardGraph):
    def forward(
        self, frame: Tensor, noise: Tensor, correlation: Tensor, flow: Tensor, *states: Tensor
    ) -> tuple[Tensor, ...]:
        earlier, first = State(*states[:2]), State(*states[2:])
        state = self.net.step_forward(frame, _curve(noise, correlation), first, earlier, flow)
        return *state, self.net.as_recorded(state.picture, noise.shape[1])


def blank_state(frame: Tensor) -> list[Tensor]:
    height, width = frame.shape[-2:]
    return [torch.zeros(1, 3, height, width), torch.zeros(1, FEATURES, height // 2, width // 2)]


def drive(backward: Graph, forward: Graph, frames: Tensor, noise: Tensor, correlation: Tensor, flow: Flow) -> Tensor:
    """Frames (T, C, H, W) through the two graphs, as `examples/run_onnx.py` takes them."""
    flow = flow.each(lambda x: x[0, :, None].clone())
    flow.to_previous[0] = flow.to_next[-1] = NO_NEIGHBOUR
    firsts, outputs = [blank_state(frames)], []
    for frame, to_next in zip(frames.flip(0), flow.to_next.flip(0), strict=True):
        firsts.insert(0, backward(frame[None], noise, correlation, to_next, *firsts[0]))
    state = blank_state(frames)
    for frame, to_previous, first in zip(frames, flow.to_previous, firsts, strict=False):
        *state, output = forward(frame[None], noise, correlation, to_previous, *state, *first)
        outputs.append(output)
    return torch.cat(outputs)
