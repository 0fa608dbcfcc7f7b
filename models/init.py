"""Initial weights that let a deep plain network train in a few hundred steps."""

import torch
from torch import Tensor, nn

_RANDOM_SHARE = 0.25


def _passage(outputs: int, inputs: int) -> Tensor:
    return torch.eye(inputs) if inputs == outputs else nn.init.orthogonal_(torch.empty(outputs, inputs))


@torch.no_grad()
def init_near_identity(convolution: nn.Conv2d, tap: tuple[int, int]) -> None:
    """A quarter of He's weights, plus a norm-preserving map at `tap`, the kernel's current pixel."""
    weight = convolution.weight
    outputs, inputs = weight.shape[:2]
    nn.init.kaiming_normal_(weight).mul_(_RANDOM_SHARE)
    weight[:, :, tap[0], tap[1]] += _passage(outputs, inputs)
    if convolution.bias is not None:
        convolution.bias.zero_()


@torch.no_grad()
def init_mirrored(convolution: nn.Conv2d, tap: tuple[int, int], slope: float, unpaired: int = 0) -> None:
    """Weights under which a LeakyReLU network starts out linear (Balduzzi et al., 2017), for inputs of either sign.

    Channels come in pairs, x and -x, whose difference passes the activation unharmed. The last `unpaired` input
    channels are plain. Each pair gets a norm-preserving map at `tap` and a little of every other tap.
    """
    outputs, inputs, *size = convolution.weight.shape
    pairs_out, pairs_in = outputs // 2, (inputs - unpaired) // 2
    signals = pairs_in + unpaired
    linear = _RANDOM_SHARE * nn.init.kaiming_normal_(torch.empty(pairs_out, signals, *size), nonlinearity="linear")
    linear[:, :, tap[0], tap[1]] += (1 - _RANDOM_SHARE**2) ** 0.5 * _passage(pairs_out, signals)
    weight = torch.cat([_paired(linear[:, :pairs_in], 1) / (1 + slope), linear[:, pairs_in:]], 1)
    convolution.weight.copy_(_paired(weight, 0))


def _paired(weight: Tensor, axis: int) -> Tensor:
    return torch.stack([weight, -weight], axis + 1).flatten(axis, axis + 1)
