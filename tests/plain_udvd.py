"""UDVD as its description reads, on square frames: the oracle for the fast one."""

import torch
import torch.nn.functional as F


def _block(x, block):
    for layer in block:
        padded = F.pad(F.pad(x, (1, 1, 0, 0), mode="replicate"), (0, 0, 2, 0))
        x = F.leaky_relu(F.conv2d(padded, layer.weight), 0.1)
    return x


def _down(x):
    return F.pad(x, (0, 0, 1, 0))[:, :, :-1]


def _unet(x, unet):
    half = F.max_pool2d(_down(_block(x, unet.enc1)), 2)
    quarter = _block(F.max_pool2d(_down(_block(half, unet.enc2)), 2), unet.enc3)
    up = _block(torch.cat([F.interpolate(quarter, scale_factor=2), half], 1), unet.dec2)
    return _block(torch.cat([F.interpolate(up, scale_factor=2), x], 1), unet.dec1)


def plain_udvd(net, frames):
    features = []
    for turns in range(4):
        turned = torch.rot90(frames, -turns, (3, 4))
        triples = [_unet(turned[:, start : start + 3].flatten(1, 2), net.first) for start in range(3)]
        fused = _unet(torch.cat(triples, 1), net.second)
        features.append(torch.rot90(_down(fused) if net.blind else fused, turns, (2, 3)))
    return net.head(torch.cat(features, 1))
