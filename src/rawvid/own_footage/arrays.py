"""Arrays in memory, as a user's footage."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rawvid.errors import RawvidError


@contextmanager
def as_file(array: Any) -> Iterator[Path]:
    """A scratch .npy file, so that an array is read by the same rules as any footage. Messages speak of the array."""
    if isinstance(array, torch.Tensor) and array.dtype == torch.bfloat16:  # which NumPy lacks
        array = array.float()
    values = array.detach().cpu().numpy() if isinstance(array, torch.Tensor) else np.asarray(array)
    if values.dtype.kind not in "uif":
        raise RawvidError(f"The array holds {values.dtype} values. Give integers or floats, or a path.")
    with tempfile.TemporaryDirectory(prefix="rawvid-") as folder:
        np.save(path := Path(folder, "array.npy"), values)
        try:
            yield path
        except RawvidError as error:
            message = str(error).replace(str(path), "The array").replace(" --", " ")
            raise RawvidError(message.replace(", or the same keys in a camera.yaml beside it", "")) from error


def like(array: Any, values: np.ndarray) -> Any:
    """`values` as a tensor on `array`'s device, if that is one."""
    if not isinstance(array, torch.Tensor):
        return values
    return torch.from_numpy(values).to(array.device, torch.bfloat16 if array.dtype == torch.bfloat16 else None)
