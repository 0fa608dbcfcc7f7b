"""Batches of a plain DataLoader, as an objective expects them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.errors import RawvidError
from rawvid.sensor.flow import estimate_motion, full_resolution
from rawvid.sensor.noise import NoiseModel

_FORMS = (
    "Give normalised floats: noisy frames (B, T, C, H, W), or a pair of those and the clean frames, "
    "as (B, C, H, W) for the middle one or (B, T, C, H, W)."
)


def _unpacked(data: Any) -> tuple[Tensor, Tensor | None]:
    if isinstance(data, Mapping):
        data = data.get("noisy"), data.get("clean")
    noisy, clean, *_ = [*data, None] if isinstance(data, list | tuple) else (data, None)
    if not (isinstance(noisy, Tensor) and noisy.ndim == 5 and noisy.is_floating_point()):
        found = f"{noisy.dtype} of shape {tuple(noisy.shape)}" if isinstance(noisy, Tensor) else type(noisy).__name__
        raise RawvidError(f"The DataLoader gave {found}. {_FORMS}")
    if clean is not None and getattr(clean, "shape", None) not in (noisy.shape, noisy[:, 0].shape):
        raise RawvidError(f"The DataLoader's clean frames do not fit noisy ones of {tuple(noisy.shape)}. {_FORMS}")
    return noisy, clean


def _clean(clean: Tensor | None, needs: Needs, middle: int) -> Tensor:
    if clean is None or (clean.ndim == 4 and needs.clean_offsets != (0,)):
        raise RawvidError(f"This step needs the clean frames at offsets {needs.clean_offsets}. {_FORMS}")
    return clean[:, None] if clean.ndim == 4 else clean[:, [middle + offset for offset in needs.clean_offsets]]


def _motion(noisy: Tensor, needs: Needs, middle: int) -> Tensor:
    """(B, offsets, 3, H, W): flow, then its mask."""
    motion = [
        torch.stack([estimate_motion(clip[middle + offset], clip[middle], "dis") for offset in needs.flow_offsets])
        for clip in noisy.float().cpu()
    ]
    return full_resolution(torch.stack(motion))[..., : noisy.shape[-2], : noisy.shape[-1]].to(noisy)


def as_batch(data: Any, needs: Needs, window: int, cfa: str | None, noise: NoiseModel | None, turn: int) -> Batch:
    """The frames are consecutive, and the middle one is frame t. `turn` counts the batches of all processes."""
    noisy, clean = _unpacked(data)
    count, length = noisy.shape[:2]
    middle, reach = length // 2, max(needs.span(window))
    if reach > (length - 1) // 2:
        raise RawvidError(f"The DataLoader gave {length} frame(s) a sample, and this model needs {2 * reach + 1}.")
    if needs.noise_model and not noise:
        raise RawvidError("This model needs the noise curve, which tensors do not carry. Give Denoiser noise=(a, b).")
    offsets = needs.frame_offsets(window)
    served = needs.serve(
        _clean(clean, needs, middle) if needs.clean_offsets else None,
        _motion(noisy, needs, middle) if needs.flow_offsets else None,
        noise,
    )
    indices, seeds = list(range(turn * count, (turn + 1) * count)), torch.randint(2**62, (count,)).tolist()
    return Batch(noisy[:, [middle + offset for offset in offsets]], offsets, cfa, indices, seeds, served)
