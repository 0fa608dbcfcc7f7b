"""The options that make an encoder write a track's like."""

import re
import struct
from typing import Any

import av

_CRF = "4"
"""At 12, encoding everyday footage again loses more than light denoising gains."""
_HIGH_QUALITY = {
    **{codec: {"qmin": "1", "qmax": "1"} for codec in ("mpeg4", "mpeg2video", "mpeg1video", "mjpeg")},
    **{codec: {"crf": _CRF} for codec in ("vp8", "vp9", "av1")},
    "jpeg2000": {"pred": "dwt53"},
}
_LOSSLESS_SETTINGS = re.compile(rb"x26[45] .*?( qp=0\b| lossless )", re.DOTALL)
_PRORES_PROFILES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}


def _hdr_levels(frame: Any, display_key: str, light_key: str) -> list[str]:
    """x264 and x265 take them as text alone."""
    levels = []
    if (display := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        # Fractions: x and y of red, green, blue and white, then the lowest and highest luminance.
        parts, units = struct.unpack_from("20i", bytes(display)), [50_000] * 8 + [10_000] * 2
        values = [round(unit * parts[2 * n] / (parts[2 * n + 1] or 1)) for n, unit in enumerate(units)]
        levels.append(f"{display_key}=" + "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if (light := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        levels.append(f"{light_key}=" + "{},{}".format(*struct.unpack_from("2I", bytes(light))))
    return levels


def encoder_name(old: Any, first: Any) -> str:
    codec = old.codec.canonical_name
    if codec == "h264" and first.format.is_rgb:
        return "libx264rgb"
    if codec == "mjpeg" and old.profile == "Lossless":
        return "ljpeg"
    return "prores_ks" if codec == "prores" else codec


def _is_lossless_vp9(packet: bytes) -> bool:
    decoder = av.CodecContext.create("vp9", "r")
    decoder.options = {"export_side_data": "venc_params"}
    frames: list[Any] = decoder.decode(av.Packet(packet))
    return any(frame.side_data["VIDEO_ENC_PARAMS"].qp == 0 for frame in frames)


def encoder_options(old: Any, first: Any, packet: bytes) -> dict[str, str]:
    """From the `old` decoder, its `first` frame, and its first `packet`."""
    codec = old.codec.canonical_name
    lossless = _LOSSLESS_SETTINGS.search((old.extradata or b"") + packet[:10_000])  # x264 and x265 note them there
    if codec == "h264":
        quality = {"qp": "0"} if lossless else {"crf": _CRF}
        return quality | {"x264-params": ":".join(_hdr_levels(first, "mastering-display", "cll"))}
    if codec == "hevc":
        settings = ["log-level=none", "lossless=1" if lossless else f"crf={_CRF}"]
        return {"x265-params": ":".join(settings + _hdr_levels(first, "master-display", "max-cll"))}
    if codec == "vp9" and _is_lossless_vp9(packet):
        return {"lossless": "1"}
    if codec == "prores":
        return {"profile": _PRORES_PROFILES.get(old.profile, "3")}
    if codec == "dnxhd" and (old.profile or "").startswith("DNXHR"):
        return {"profile": old.profile.lower().replace(" ", "_")}
    return dict(_HIGH_QUALITY.get(codec, {}))
