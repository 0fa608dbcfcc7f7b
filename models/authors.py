"""The UDVD authors' checkpoints, as ours."""

import re
from typing import Any

from torch import Tensor

_PARTS = {"denoiser_1": "first", "denoiser_2": "second", "nin_A": "head.0", "nin_B": "head.2", "nin_C": "head.4"}
_FULL_WIDTH = 48


def _rename(name: str) -> str:
    name = re.sub("|".join(_PARTS), lambda match: _PARTS[match[0]], re.sub(r"^(module\.|weight/)", "", name))
    return re.sub(r"conv(\d)\.conv", lambda match: str(int(match[1]) - 1), name)


def from_authors(content: Any) -> dict[str, Any] | None:
    """`content` is a state dict, or holds one under `model` or `state_dict`. None if it is not UDVD's."""
    options = content.get("args") if isinstance(content, dict) else None
    if getattr(options, "normal", False):
        raise ValueError("it was trained with --normal, whose centred convolutions make another network than UDVD")
    for key in ("model", "state_dict"):
        content = content.get(key, content) if isinstance(content, dict) else content
    content = content[0] if isinstance(content, list) and content else content
    if not isinstance(content, dict):
        return None
    weights = {_rename(str(name)): x for name, x in content.items() if isinstance(x, Tensor)}
    # Under --blind-noise, a network beside the denoiser guesses the noise level.
    weights = {name: x for name, x in weights.items() if not name.startswith("sigma_net.")}
    if not {"first.enc1.0.weight", "head.4.weight"} <= weights.keys():
        return None
    narrow, inputs = weights["first.enc1.0.weight"].shape[:2]
    # Their colour network also predicts a covariance, which needs a known Gaussian noise level.
    weights["head.4.weight"] = weights["head.4.weight"][: inputs // 3]
    return {
        "format_version": 1,
        "backbone": {"class": "udvd", "width": narrow / _FULL_WIDTH},
        "predicts_plainly": True,
        "channels": inputs // 3,
        "blind": True,
        "state_dict": weights,
    }
