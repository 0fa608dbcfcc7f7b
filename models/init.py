"""Initial weights that let a deep plain network train in a few hundred steps."""

import torch
from torch import nn


@torch.no_grad()
def init_near_identity(convolution: nn.Conv2d, tap: tuple[int, int]) -> None:
    """A quarter of He's weights, plus a norm-preserving map at `tap`, the kernel's current pixel."""
    weight = convolution.weight
    outputs, inputs = weight.shape[:2]
    nn.init.kaiming_normal_(weight).mul_(0.25)
    passage = torch.eye(inputs) if inputs == outputs else nn.init.orthogonal_(torch.empty(outputs, inputs))
    weight[:, :, tap[0], tap[1]] += passage
    if convolution.bias is not None:
        convolution.bias.zero_()
