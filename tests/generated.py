"""Seeded clips with known truth, over content, motion, length, noise, offset and bit depth."""

from dataclasses import dataclass

import cv2
import numpy as np
import skimage.data

import rawvid

CONTENTS = ("photograph", "power law", "discs", "stars", "bars", "flat", "ground", "text")
MOTIONS = ("still", "whole pixels", "drift", "fast", "ripple", "cut")
NOISES = ("shot", "shot", "shot and read", "gaussian", "heavy tails", "rows", "smeared", "gain step")


@dataclass(frozen=True)
class Clip:
    """(T, C, H, W) in DN."""

    clean: np.ndarray
    noisy: np.ndarray
    cfa: str | None
    black: float
    white: float
    description: str

    def gain(self, output):
        """In dB, over the input."""
        before, after = (np.square(frames - self.clean).mean() for frames in (self.noisy, output))
        return 10 * np.log10(before / after)


def picture(content, side, random):
    """RGB light (side, side, 3) from 0 to 1."""
    y, x = np.mgrid[:side, :side]
    if content in ("photograph", "ground", "text"):
        names = {
            "photograph": ("astronaut", "camera", "coins"),
            "ground": ("gravel", "grass"),
            "text": ("page", "text"),
        }
        image = np.atleast_3d(getattr(skimage.data, random.choice(names[content]))()) / 255
        image = np.pad(image, ((0, max(side - len(image), 0)), (0, 0), (0, 0)), "reflect")
        top, left = (random.integers(size - side + 1) for size in image.shape[:2])
        return image[top : top + side, left : left + side] ** 2 * np.ones(3)
    if content == "power law":
        radius = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2)) + 0.01
        field = np.fft.ifft2(np.fft.fft2(random.normal(size=x.shape)) / radius ** random.uniform(1, 1.8)).real
        grey = (0.2 * np.exp(0.6 * field / field.std())).clip(0, 1)
    elif content == "discs":
        grey = np.full(x.shape, 0.15)
        for row, column, radius, level in random.uniform((0, 0, 3, 0), (side, side, 16, 1), (60, 4)):
            grey[np.hypot(y - row, x - column) < radius] = level
    elif content == "stars":
        points = (random.random(x.shape) < 0.004) * random.random(x.shape) ** 3
        grey = (0.02 + 4 * cv2.GaussianBlur(points, (0, 0), random.uniform(0.5, 1.3))).clip(0, 1)
    elif content == "bars":
        grey = 0.45 + 0.35 * np.sin(np.hypot(x, y) ** 2 / side * random.uniform(0.2, 1))
    else:
        grey = 0.3 + random.uniform(0, 0.3) * x / side
    return grey[..., None] * random.uniform(0.5, 1, 3)


def moving(content, motion, length, size, random):
    """RGB light (T, 3, H, W)."""
    side = max(size) + 80
    canvas = picture(content, side, random).astype("f4")
    speed = {"still": 0, "fast": 4}.get(motion, 1) * random.uniform(-1.5, 1.5, 2)
    speed = np.ceil(speed) if motion == "whole pixels" else speed
    y, x = np.mgrid[: size[0], : size[1]].astype("f4") + 40
    frames = []
    for time in np.arange(length) - length // 2:
        if motion == "cut" and time == 0:
            canvas = np.ascontiguousarray(canvas[::-1, ::-1])
        ripple = cv2.GaussianBlur(random.normal(0, 10, (*size, 2)), (0, 0), 4) * (motion == "ripple")
        places = (np.dstack([x, y]) + time * speed + ripple).astype("f4")
        frames.append(cv2.remap(canvas, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))
    return np.stack(frames).clip(0, 1).transpose(0, 3, 1, 2).astype(float)


def as_kind(rgb, kind):
    """(T, 3, H, W) as RGB, grey or the mosaic that `kind` names."""
    if kind in ("rgb", "grey"):
        return rgb if kind == "rgb" else rgb[:, 1:2]
    raw = np.empty_like(rgb[:, :1])
    for place, colour in enumerate(kind):
        raw[:, 0, place // 2 :: 2, place % 2 :: 2] = rgb[:, "RGB".index(colour), place // 2 :: 2, place % 2 :: 2]
    return raw


def error_of(light, noise, photons, random):
    """The noise of `light` (T, C, H, W) from 0 to 1, where 1 is that many photons."""
    read = random.standard_normal(light.shape) * np.sqrt(0.3 / photons)
    if noise == "gain step":
        photons = (
            photons
            * np.where(np.arange(len(light)) < len(light) // 2, 1, 6.0 ** random.choice([-1, 1]))[:, None, None, None]
        )
    shot = random.poisson(light * photons) / photons - light
    if noise == "smeared":
        width = random.uniform(0.5, 1)
        return np.array([[cv2.GaussianBlur(plane, (0, 0), width) for plane in frame] for frame in 2 * (shot + read)])
    return {
        "gaussian": read,
        "shot and read": shot + read / 2,
        "heavy tails": shot + read.std() * random.standard_t(4, light.shape) / 2,
        "rows": shot + read / 2 + read[..., :1] / 5,
    }.get(noise, shot)


def generated(seed, size=None, length=None):
    random = np.random.default_rng([14, seed])
    content, motion, noise = (str(random.choice(names)) for names in (CONTENTS, MOTIONS, NOISES))
    kind = str(random.choice(["RGGB", "GBRG", "BGGR", "grey", "grey", "rgb"]))
    length, size = length or int(random.choice([1, 2, 3, 5, 8, 12])), size or tuple(random.integers(64, 113, 2))
    bits, photons = int(random.choice([8, 10, 12, 14, 16, 32])), float(np.exp(random.uniform(0, np.log(50_000))))
    light = as_kind(moving(content, motion, length, size, random), kind)
    white = 1.0 if bits == 32 else 2.0**bits - 1
    black = white * random.choice([0, 1 / 64, 1 / 16, 1 / 2])
    span = (white - black) * random.choice([0.05, 0.3, 0.8, 1.3])
    clean, noisy = (black + span * values for values in (light, light + error_of(light, noise, photons, random)))
    noisy = noisy.astype("f4") if bits == 32 else noisy.round().clip(0, white).astype("u1" if bits == 8 else "u2")
    cfa = kind if kind.isupper() else None
    description = f"{seed}: {length} {kind} frames of {content}, {motion}, {noise}, {photons:.0f} photons, {bits} bits"
    return Clip(clean if bits == 32 else clean.clip(0, white), noisy, cfa, black if cfa else 0, white, description)


def developed(seed):
    """A photograph through a Bayer sensor, a demosaicer and a tone curve, from nearly clean to noisy."""
    random = np.random.default_rng([15, seed])
    motion, length = str(random.choice(MOTIONS[:4])), int(random.choice([1, 4]))
    method = str(random.choice(["RGB", "RGB_EA"]))
    photons = float(np.exp(random.uniform(np.log(50), np.log(50_000))))
    raw = as_kind(moving(str(random.choice(["photograph", "text"])), motion, length, (104, 104), random), "RGGB")

    def develop(frames):
        counts = (frames[:, 0].clip(0, 1) * 65535).round().astype("u2")
        rgb = np.stack([cv2.cvtColor(frame, getattr(cv2, f"COLOR_BayerRGGB2{method}")) for frame in counts])
        return 255 * (rgb.transpose(0, 3, 1, 2) / 65535) ** (1 / 2.2)

    noisy = develop(raw + error_of(raw, "shot", photons, random)).round().astype("u1")
    description = f"{seed}: {length} frames, {motion}, demosaiced to {method}, {photons:.0f} photons"
    return Clip(develop(raw), noisy, None, 0, 255, description)


def denoised(clip, **options):
    """`rawvid.denoise`'s output, shaped as the clip's own frames."""
    frames = clip.noisy.transpose(0, 2, 3, 1)
    camera = {"cfa": clip.cfa or "none", "black": clip.black, "white": clip.white}
    output = rawvid.denoise(frames if frames.shape[3] == 3 else frames[..., 0], **camera, **options)
    return output.reshape(frames.shape).transpose(0, 3, 1, 2)
