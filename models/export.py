"""A denoiser as an ONNX file."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rawvid.errors import RawvidError, reporting_plugin_errors
from rawvid.files import replacing
from rawvid.models.checkpoints import load, locate

_TRACED, _CHECKED = (37, 50), ((24, 64), (45, 31))
"""Tracing follows one branch, so it gets the general case: not square, and in need of padding.

The checks are too small for a backbone to align its frames, which ONNX cannot do.
"""
_TOLERANCE = 1e-4


def export(checkpoint: Path | str, out: Path | str, plugins: Sequence[Any] = ()) -> None:
    """Input `frames` (B, window, C, H, W) and output `denoised` (B, C, H, W), normalised, with B, H and W free.

    The file is kept only if onnxruntime gives PyTorch's output at other sizes.
    """
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise RawvidError("Export needs two more packages. Install them with: pip install onnx onnxruntime") from error
    path, out = locate(checkpoint), Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise RawvidError(f"{out}: the output's name must end in .onnx.")
    model = load(path, plugins)
    if model.net.takes_noise or model.net.takes_flow:
        raise RawvidError(f"{path}: its backbone needs a noise curve or flow, which an ONNX file of frames lacks.")
    generator = torch.Generator().manual_seed(0)

    def frames(batch: int, size: tuple[int, int]) -> torch.Tensor:
        return torch.rand(batch, model.net.window, model.channels or 1, *size, generator=generator) / 2

    axes = {"frames": {0: "batch", 3: "height", 4: "width"}, "denoised": {0: "batch", 2: "height", 3: "width"}}
    with (
        replacing(out) as scratch,
        torch.no_grad(),
        warnings.catch_warnings(),
        reporting_plugin_errors(f"{path} cannot be exported", (OSError,)),
    ):
        warnings.simplefilter("ignore")
        names = {"input_names": ["frames"], "output_names": ["denoised"], "dynamic_axes": axes}
        torch.onnx.export(model, (frames(2, _TRACED),), scratch, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
        graph = onnx.load(scratch)
        onnx.helper.set_model_props(graph, {"cfa": model.cfa or "none"})
        onnx.save(graph, scratch)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        for sample in (frames(1, size) for size in _CHECKED):
            expected, (found,) = model.eval()(sample).numpy(), session.run(None, {"frames": sample.numpy()})
            if found.shape != expected.shape or np.abs(found - expected).max() > _TOLERANCE * max(1, expected.max()):
                raise RawvidError(f"{path}: its ONNX output differs from PyTorch's. Remove branches on the frame size.")
