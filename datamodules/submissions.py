"""Denoised test frames, as the datasets' evaluation servers want them."""

import base64
import csv
from itertools import groupby
from pathlib import Path

import imagecodecs
import numpy as np
import scipy.io

from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.files import replacing, write
from rawvid.sensor.render import render


def write_sidd_blocks(denoised: FrameStore, folder: Path) -> None:
    blocks = (
        render(denoised.read(number, [frame])[0], None)
        for number, clip in enumerate(denoised.clips)
        for frame in range(clip.shape[0])
    )
    path = folder / "SubmitSrgb.csv"
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["ID", "BLOCK"])
        writer.writerows(enumerate(base64.b64encode(block.tobytes()).decode() for block in blocks))


def write_dnd(denoised: FrameStore, folder: Path) -> None:
    for picture, numbers in groupby(range(len(denoised.clips)), lambda number: denoised.clips[number].name[:4]):
        crops = [denoised.read(number, [0])[0].clamp(0, 1).permute(1, 2, 0).numpy() for number in numbers]
        cells = np.empty(len(crops), object)
        for place, crop in enumerate(crops):
            cells[place] = crop
        with replacing(folder / f"{picture}.mat") as scratch:
            scipy.io.savemat(scratch, {"Idenoised": cells, "israw": False, "eval_version": "1.0"})


def write_pictures(denoised: FrameStore, folder: Path) -> None:
    for number, clip in enumerate(denoised.clips):
        picture = render(denoised.read(number, [0])[0], None).copy()
        write(folder / f"{clip.name}.png", bytes(imagecodecs.png_encode(picture)))
