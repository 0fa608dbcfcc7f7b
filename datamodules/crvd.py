"""CRVD (Yue et al., 2020): outdoor videos without ground truth, and indoor stop-motion with it."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from rawvid.datamodules.discovery import add_frame, find, in_sequence, require_whole
from rawvid.datamodules.footage import Footage, Splits, counted
from rawvid.datamodules.frames import Clip, Frames, Split, read_float, read_image
from rawvid.datamodules.simulation import CRVD_SENSOR as SENSOR
from rawvid.datamodules.simulation import AsCrvd
from rawvid.errors import RawvidError

_TRUTH = "_clean_and_slightly_denoised"
_FILES = rf"scene(?P<scene>\d+)/iso(?P<iso>\d+)/frame(?P<frame>\d+)(?P<kind>_noisy\d|{_TRUTH}|)\.tiff?"
_INDOOR_FRAMES = (1, 7)


class CRVD(Footage):
    """Trains on the outdoor clips and tests on the indoor ones, at one ISO.

    CRVD has no third set with ground truth, so validation curves use the first indoor scene under
    another noise realisation.

    Args:
        realisation: which of the ten noisy versions of each indoor frame to score.
    """

    title = "CRVD"
    validates_on_test_scenes = True
    source = "indoor_raw_noisy, indoor_raw_gt and outdoor_raw_noisy through https://github.com/cao-cong/RViDeNet"

    def __init__(
        self,
        root: Path | str,
        iso: Literal[1600, 3200, 6400, 12800, 25600] = 3200,
        realisation: Annotated[int, Field(ge=0, le=9)] = 0,
    ) -> None:
        super().__init__(root)
        self.iso, self.realisation = iso, realisation
        self.name = f"CRVD ISO {iso}"

    def discover(self) -> Splits:
        scenes: dict[int, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        for path, match in find(self.root, _FILES):
            if int(match["iso"]) == self.iso:
                add_frame(scenes[int(match["scene"])][match["kind"].lower()], int(match["frame"]), path)
        splits: Splits = {"train": [], "val": [], "test": []}
        require_whole([kinds[""] for kinds in scenes.values() if "" in kinds])
        other = (self.realisation + 1) % 10
        for scene, kinds in sorted(scenes.items()):
            if outdoor := kinds.pop("", None):
                frames = Frames(in_sequence(outdoor, [0]), SENSOR, read_image)
                splits["train"].append(Clip(f"outdoor/scene{scene}/iso{self.iso}", frames))
            if kinds:
                if not splits["test"] and f"_noisy{other}" in kinds:
                    splits["val"].append(self._indoor(scene, kinds, other))
                splits["test"].append(self._indoor(scene, kinds, self.realisation))
        return splits

    def departures(self) -> list[str]:
        outdoor = self.found["train"]
        return [
            *counted(self.name, len(self.found["test"]), 11, "indoor scenes"),
            *counted(self.name, len(outdoor), 10, "outdoor scenes"),
            *counted(self.name, min([50, *(len(c.frames.files) for c in outdoor)]), 50, "frames in its shortest video"),
        ]

    def simulate(self, clean: Splits) -> Splits:
        """The training clips lose their ground truth, as CRVD's outdoor ones have none."""

        def recorded(clip: Clip, split: Split) -> Clip:
            files, source = clip.frames.files, clip.frames.decoder
            noisy = Frames(files, SENSOR, AsCrvd(source, self.iso, f"{clip.name} {self.realisation}"))
            return Clip(clip.name, noisy, None if split == "train" else Frames(files, SENSOR, AsCrvd(source, None)))

        return {split: [recorded(clip, split) for clip in clips] for split, clips in clean.items()}

    def _indoor(self, scene: int, kinds: dict[str, dict[int, Path]], realisation: int) -> Clip:
        streams = []
        for kind, decoder in ((f"_noisy{realisation}", read_image), (_TRUTH, read_float)):
            if kind not in kinds:
                beside = next(path for frames in kinds.values() for path in frames.values()).parent
                raise RawvidError(
                    f"{beside}: this scene has no frame*{kind}.tiff files anywhere. Download {self.source}"
                )
            streams.append(Frames(in_sequence(kinds[kind], _INDOOR_FRAMES), SENSOR, decoder))
        noisy, clean = streams
        return Clip(f"scene{scene}/ISO{self.iso}", noisy, clean)
