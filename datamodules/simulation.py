"""SIDD's and CRVD's cameras, as the sample and stand-in clips imitate them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rawvid.datamodules.frames import RGB_16, Decoder
from rawvid.files import seed_from
from rawvid.sensor.bayer import mosaic
from rawvid.sensor.description import Sensor
from rawvid.sensor.noise import PoissonGaussian
from rawvid.sensor.unprocess import to_camera_colour

SIDD_NOISE = PoissonGaussian(0.001763896586, 1.23990196e-05)
"""Published, for the Pixel at ISO 800."""
SIDD_NEUTRALS = {"5500": (0.48, 1.0, 0.62), "3200": (0.7, 1.0, 0.42)}
"""By the light's colour temperature."""
_SIDD_STEPS = 1023 - 64
_SIDD_NOISY_PSNR = 37.19
"""Published: SIDD's noisy raw validation blocks against their ground truth."""
_SIDD_MEAN = (10 ** (-_SIDD_NOISY_PSNR / 10) - SIDD_NOISE.b) / SIDD_NOISE.a
"""The mean level, 0.10, at which the Pixel's published noise gives that PSNR."""
_SIDD_STOPS = {"L": -0.5, "N": 0.5}

CRVD_SENSOR = Sensor("GBRG", black=240, white=4095)
CRVD_NOISE = {
    1600: (3.513262, 11.917691),
    3200: (6.955588, 38.117816),
    6400: (13.486051, 130.818508),
    12800: (26.585953, 484.539790),
    25600: (52.032536, 1819.818657),
}
"""Published, in DN."""


def expose(srgb: np.ndarray, cfa: str, neutral: tuple[float, ...], exposure: float) -> Tensor:
    """sRGB (H, W, 3) in [0, 1] as a mosaic (H, W), unlike `unprocess`: no tone curve, another camera, other gains."""
    linear = to_camera_colour(torch.from_numpy(srgb).float().permute(2, 0, 1) ** 2.2, camera=3)
    return mosaic(linear * torch.tensor(neutral).view(3, 1, 1) * exposure, cfa)[0].clamp(0, 1)


def expose_sidd(srgb: np.ndarray, kelvin: str, brightness: str) -> Tensor:
    """A clean BGGR mosaic in [0, 1], metered to SIDD's level."""
    # A sum in fp32 depends on the number of threads, and its last bit can change the draw of noise.
    metered = expose(srgb, "BGGR", SIDD_NEUTRALS[kelvin], 1).double().mean().clamp(min=1e-3).item()
    return expose(srgb, "BGGR", SIDD_NEUTRALS[kelvin], _SIDD_MEAN * 2 ** _SIDD_STOPS[brightness] / metered)


def record_sidd(clean: Tensor, generator: torch.Generator) -> np.ndarray:
    return ((SIDD_NOISE(clean, generator) * _SIDD_STEPS).round().clamp(0, _SIDD_STEPS) / _SIDD_STEPS).numpy()


def expose_crvd(srgb: np.ndarray) -> np.ndarray:
    """A clean GBRG mosaic in DN."""
    return CRVD_SENSOR.to_dn(expose(srgb, "GBRG", (0.55, 1, 0.4), 0.45).numpy())


def record_crvd(clean: np.ndarray, iso: int, generator: torch.Generator) -> np.ndarray:
    noisy = PoissonGaussian(*CRVD_NOISE[iso])(torch.from_numpy(clean) - CRVD_SENSOR.black, generator)
    return (noisy + CRVD_SENSOR.black).round().clamp(0, CRVD_SENSOR.white).numpy().astype(np.uint16)


def _generator(*name: object) -> torch.Generator:
    return torch.Generator().manual_seed(seed_from(*name))


@dataclass(frozen=True)
class AsSidd:
    """Decodes one frame of a clean clip, held still."""

    source: Decoder
    frame: int
    kelvin: str
    brightness: str
    noise_seed: str | None
    """None leaves it clean."""

    def __call__(self, path: Path, index: int) -> np.ndarray:
        clean = expose_sidd(RGB_16.normalise(self.source(path, self.frame)), self.kelvin, self.brightness)
        return record_sidd(clean, _generator(self.noise_seed, index)) if self.noise_seed else clean.numpy()


@dataclass(frozen=True)
class AsCrvd:
    source: Decoder
    iso: int | None
    """None leaves it clean."""
    noise_seed: str = ""

    def __call__(self, path: Path, index: int) -> np.ndarray:
        clean = expose_crvd(RGB_16.normalise(self.source(path, index)))
        return record_crvd(clean, self.iso, _generator(self.noise_seed, self.iso, index)) if self.iso else clean
