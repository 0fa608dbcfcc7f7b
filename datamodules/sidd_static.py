"""SIDD Full (Abdelhamed et al., 2018): raw bursts of static scenes, as videos."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import scipy.io

from rawvid.datamodules.discovery import add_frame, find, in_sequence
from rawvid.datamodules.footage import Footage, Splits, counted
from rawvid.datamodules.frames import Clip, Frames, Split
from rawvid.datamodules.simulation import SIDD_NEUTRALS, AsSidd
from rawvid.errors import RawvidError, reading
from rawvid.sensor.description import Sensor
from rawvid.sensor.drift import drift

PIXEL_ISO_800 = (
    "0019_001_GP_00800_00640_5500_L",
    "0020_001_GP_00800_00350_5500_N",
    "0035_002_GP_00800_00350_3200_N",
    "0038_002_GP_00800_00640_3200_L",
    "0087_004_GP_00800_00640_5500_L",
    "0133_006_GP_00800_01600_5500_L",
    "0156_007_GP_00800_00800_5500_N",
    "0181_008_GP_00800_00800_5500_N",
    "0199_010_GP_00800_01600_5500_N",
)
"""Every such instance. The zips carry only the first number, so the rest of the name is looked up here."""
_PATTERNS = {"GP": "BGGR", "IP": "RGGB", "S6": "GRBG", "N6": "BGGR", "G4": "BGGR"}
_FILES = r"(?:\d{4}_)?(?P<kind>noisy|gt|metadata)_raw_(?P<frame>\d+)\.mat"
_LONG_NAME = r"\d{4}_\d{3}_[A-Z0-9]{2}_\d{5}_\d{5}_\d{4}_[LNH]"
_VALIDATION_SCENE = 7
_FEWEST_FRAMES = 5
_SIMULATED_FRAMES = {"train": 16, "val": 10, "test": 10}
_STRAY_NAN_SHARE = 1e-3
_MOST_DRIFT = 0.25
"""Pixels. A drift of one would cap PSNR near 52 dB."""


def read_raw(path: Path, _index: int = 0) -> np.ndarray:
    """(H, W) in [0, 1]. Stray NaNs become 0, as in Noise Flow; more than that is left for the store to report."""
    with h5py.File(path, "r", locking=False) as file:
        frame = file["x"][()].T.astype(np.float32, copy=False)
    missing = np.isnan(frame)
    if 0 < np.count_nonzero(missing) <= _STRAY_NAN_SHARE * frame.size:
        frame[missing] = 0
    return frame


def read_white_balance(path: Path) -> tuple[float, float, float]:
    with reading(path):
        neutral = scipy.io.loadmat(path, simplify_cells=True)["metadata"]["AsShotNeutral"]
        red, green, blue = (1 / float(value) for value in neutral)
    return red, green, blue


def _instance(path: Path) -> str | None:
    """The long name of the instance that a file belongs to, if it can be known."""
    parts = [part.upper() for part in reversed(path.parts)]
    number = next((part[:4] for part in parts if re.match(r"\d{4}(_|$)", part)), None)
    names = (name for name in (*parts, *PIXEL_ISO_800) if re.fullmatch(_LONG_NAME, name))
    return next((name for name in names if name[:4] == number), None)


def _scene(instance: str) -> int:
    return int(instance.split("_")[1])


class SIDDStatic(Footage):
    """Each instance is a video whose ground truth is that of its middle frame, repeated.

    The scene's number alone sets the split, so a missing instance moves no other: scenes 1 to 6 train, scene 7
    validates and the later ones test.

    Args:
        test_scenes: scene numbers to test on instead.
        ground_truth: `per_frame` reads each frame's own, which SIDD has warped to it.
    """

    title = "SIDD"
    source = (
        "the NOISY_RAW, GT_RAW and METADATA_RAW zips of SIDD Full instances "
        f"{', '.join(name[:4] for name in PIXEL_ISO_800)} from https://abdokamel.github.io/sidd/ "
        "(other cameras and ISOs must sit in folders with the long instance names)"
    )

    def __init__(
        self,
        root: Path | str,
        camera: Literal["GP", "IP", "S6", "N6", "G4"] = "GP",
        iso: int = 800,
        test_scenes: list[int] | None = None,
        ground_truth: Literal["middle", "per_frame"] = "middle",
    ) -> None:
        super().__init__(root)
        self.camera, self.iso, self.test_scenes = camera, iso, test_scenes
        self.ground_truth = ground_truth
        self._files: dict[str, dict[str, dict[int, Path]]] = {}

    def discover(self) -> Splits:
        found = [
            (name, match["kind"].lower(), int(match["frame"]), path)
            for path, match in find(self.root, _FILES)
            if (name := _instance(path)) and f"_{self.camera}_{self.iso:05}_" in name
        ]
        instances: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        for name, kind, frame, path in found:
            add_frame(instances[name][kind], frame, path)
        self._files = instances
        splits: Splits = {"train": [], "val": [], "test": []}
        for name, kinds in sorted(instances.items()):
            splits[self._split(_scene(name))].append(self._clip(name, kinds))
        return splits

    def departures(self) -> list[str]:
        clips = [clip for split in self.found.values() for clip in split]
        expected = PIXEL_ISO_800 if (self.camera, self.iso) == ("GP", 800) else ()
        missing = [name[:4] for name in expected if name not in (clip.name for clip in clips)]
        extra = [clip.name[:4] for clip in clips if expected and clip.name not in expected]
        shortest = min([150, *(len(clip.frames.files) for clip in clips)])
        return [
            *[f"SIDD lacks instances {', '.join(missing)}"] * bool(missing),
            *[f"SIDD has instances {', '.join(extra)}, which the download has not"] * bool(extra),
            *counted("SIDD", shortest, 150, "frames in its shortest instance"),
        ]

    def simulate(self, clean: Splits) -> Splits:
        """Each clip's middle frame, held still under the lights of the Pixel's instances in turn."""
        if (self.camera, self.iso) != ("GP", 800):
            raise RawvidError("Clips can stand in only for SIDD's Pixel at ISO 800, whose noise is known. Use --data.")

        def held_still(clip: Clip, number: int, length: int) -> Clip:
            *_, kelvin, brightness = PIXEL_ISO_800[number % len(PIXEL_ISO_800)].split("_")
            red, green, blue = SIDD_NEUTRALS[kelvin]
            sensor, middle = Sensor("BGGR", white_balance=(1 / red, green, 1 / blue)), len(clip.frames.files) // 2
            file, truth = clip.frames.files[middle], AsSidd(clip.frames.decoder, middle, kelvin, brightness, None)
            noisy = Frames((file,) * length, sensor, replace(truth, noise_seed=clip.name))
            return Clip(clip.name, noisy, Frames((file,), sensor, truth))

        return {
            split: [held_still(clip, number, _SIMULATED_FRAMES[split]) for number, clip in enumerate(clips)]
            for split, clips in clean.items()
        }

    def remarks(self) -> list[str]:
        """How far each instance's first and last frame lie from the ground truth that they are compared with."""
        remarks = []
        for clip in (clip for clips in self.found.values() for clip in clips):
            if not clip.clean:
                continue
            shifts = [drift(clip.clean.decode(end)[0], clip.frames.decode(end)[0]) for end in (0, -1)]
            most = max((shift for shift in shifts if shift is not None), default=None)
            amount = "could not be measured" if most is None else f"{most:.2f} pixels"
            advice = "; give the camera `ground_truth: per_frame`" if most and most > _MOST_DRIFT else ""
            remarks.append(f"{clip.name}: drift from the ground truth {amount}{advice}")
        return remarks

    def _split(self, scene: int) -> Split:
        if scene in self.test_scenes if self.test_scenes else scene > _VALIDATION_SCENE:
            return "test"
        return "val" if scene == _VALIDATION_SCENE else "train"

    def _truth(self, kinds: dict[str, dict[int, Path]], frames: int | None = None) -> tuple[Path, ...]:
        """For the first `frames`."""
        truths, kept = kinds["gt"], sorted(kinds["noisy"])[:frames]
        if self.ground_truth == "per_frame":
            return in_sequence(truths, kinds["noisy"])[:frames]
        middle = (kept[0] + kept[-1]) // 2
        return (truths[min(sorted(truths), key=lambda frame: abs(frame - middle))],)

    def subset(self, split: Split, clips: int | None, frames: int | None) -> list[Clip]:
        """The ground truth is that of the middle of the frames that are kept, as the camera drifts."""
        return [
            replace(clip, clean=clip.clean and replace(clip.clean, files=self._truth(self._files[clip.name], frames)))
            for clip in super().subset(split, clips, frames)
        ]

    def _clip(self, name: str, kinds: dict[str, dict[int, Path]]) -> Clip:
        truth, metadata = (kinds[kind][min(kinds[kind])] if kinds[kind] else None for kind in ("gt", "metadata"))
        if not kinds["noisy"]:
            raise RawvidError(
                f"{truth or metadata}: instance {name} has no noisy frames. Unpack {name[:4]}_NOISY_RAW.zip."
            )
        if len(kinds["noisy"]) < _FEWEST_FRAMES:
            raise RawvidError(
                f"{kinds['noisy'][min(kinds['noisy'])].parent}: instance {name} has {len(kinds['noisy'])} frame(s), as "
                f"in SIDD Medium or Small, and a video needs {_FEWEST_FRAMES}. Download it from SIDD Full."
            )
        sensor = Sensor(_PATTERNS[self.camera], white_balance=read_white_balance(metadata) if metadata else None)
        noisy = Frames(in_sequence(kinds["noisy"], kinds["gt"]), sensor, read_raw)
        return Clip(
            name, noisy, Frames(self._truth(kinds), sensor, read_raw) if truth else None, f"scene {_scene(name)}"
        )
