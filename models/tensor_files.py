"""Files of tensors and plain values, written atomically and read without running anything in them."""

import argparse
import io
import pickle
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from rawvid import files
from rawvid.errors import reading

_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_PLAIN_VALUES: list[Any] = [argparse.Namespace, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]
_PLAIN_VALUES += [_NUMPY_SCALAR, (_NUMPY_SCALAR, "numpy.core.multiarray.scalar")]
"""The UDVD authors' files hold their options and best score beside the weights."""


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    # Through memory, so that a full disk is an ordinary OSError.
    torch.save(content, buffer := io.BytesIO())
    files.write(path, buffer.getvalue())


def read_tensors(path: Path | IO[bytes]) -> Any:
    with reading(str(path), "Give a checkpoint that rawvid wrote."):
        try:
            with torch.serialization.safe_globals(_PLAIN_VALUES):
                return torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError("it is damaged, or holds more than tensors and plain values") from error
