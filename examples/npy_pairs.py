"""A dataset as a one-file rawvid plugin. Its files are ROOT/{train,val,test}/SCENE/{noisy,clean}/*.npy."""

from pathlib import Path

import numpy as np

from rawvid import Clip, Footage, Frames, Sensor


def read_frame(path: Path, index: int) -> np.ndarray:
    """(H, W) or (H, W, 3), in the camera's units."""
    return np.load(path, allow_pickle=False)


class NpyPairs(Footage):
    title = "Paired arrays"

    def __init__(self, root: Path | str, cfa: str = "RGGB", black: float = 0, white: float = 1023) -> None:
        super().__init__(root)
        self.sensor = Sensor(cfa, black, white)

    def _frames(self, folder: Path) -> Frames | None:
        files = sorted(folder.glob("*.npy"))
        return Frames(files, self.sensor, read_frame) if files else None

    def discover(self) -> dict:
        return {
            split: [
                Clip(scene.name, noisy=self._frames(scene / "noisy"), clean=self._frames(scene / "clean"))
                for scene in sorted(self.root.glob(f"{split}/*/"))
            ]
            for split in ("train", "val", "test")
        }
