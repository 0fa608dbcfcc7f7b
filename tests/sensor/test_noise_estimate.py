"""The measured noise, against the noise that was added."""

import numpy as np
import pytest
import scipy.ndimage
import torch
from generated import as_kind, moving
from hypothesis import given
from hypothesis import strategies as st

from rawvid import NoiseCurve
from rawvid.sensor.levels import quantise
from rawvid.sensor.noise_draw import unit_noise
from rawvid.sensor.noise_track import track_noise


def light(content, motion, length, kind="grey", side=160):
    return as_kind(moving(content, motion, length, (side, side), np.random.default_rng(2)), kind)


def measured(noisy, cfa=None):
    frames = torch.tensor(noisy).float()
    return track_noise(lambda indices: frames[list(indices)], len(frames), cfa)


def ratio(curve, clean, variance):
    return curve.variance(torch.tensor(clean)[None])[0].numpy().mean((1, 2, 3)) / np.broadcast_to(
        variance, clean.shape
    ).mean((1, 2, 3))


@pytest.mark.parametrize(
    ("content", "motion", "length", "kind", "photons", "offset"),
    [
        ("discs", "still", 1, "grey", 100, 0),
        ("discs", "fast", 4, "GBRG", 100, 32768),
        ("discs", "drift", 4, "rgb", 1000, 0),
        ("discs", "still", 6, "grey", 0.3, 0),
        ("photograph", "ripple", 4, "RGGB", 50, 64),
        ("power law", "whole pixels", 4, "grey", 30_000, 512),
        ("ground", "still", 3, "RGGB", 5000, 0),
    ],
)
def test_shot_noise_is_measured_through_texture_motion_and_offsets(content, motion, length, kind, photons, offset):
    clean = light(content, motion, length, kind) * photons
    noisy = np.random.default_rng(0).poisson(clean) + offset
    curve = measured(noisy, kind if kind.isupper() else None)
    assert ratio(curve, clean + offset, clean) == pytest.approx(1, abs=0.2)
    assert curve.correlation.abs().max() < 0.15


def test_with_most_of_the_picture_clipped_the_curve_is_at_most_a_quarter_too_low():
    clean = light("discs", "drift", 3) * 300 - 40
    variance = clean.clip(0) + 100
    draws = ((clean + np.random.default_rng(seed).normal(0, variance**0.5)).clip(0, 200) for seed in range(9))
    assert 150 < np.median([measured(noisy).variance(torch.tensor(100.0)).mean() for noisy in draws]) < 230


def test_texture_that_hides_the_noise_is_not_taken_for_it():
    clean = light("power law", "still", 1, "RGGB") * 30_000
    assert ratio(measured(np.random.default_rng(0).poisson(clean), "RGGB"), clean, clean) < 2


def test_each_frame_gets_its_own_gain():
    clean, gains = light("discs", "drift", 7) * 500, np.array([1, 1, 1, 8, 8, 2, 2])[:, None, None, None]
    curve = measured(gains * np.random.default_rng(0).poisson(clean / gains))
    assert ratio(curve, clean, gains * clean) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("width", [0.5, 0.9])
def test_correlated_noise_is_described(length, width):
    clean = scipy.ndimage.gaussian_filter(light("photograph", "still", length, "rgb"), (0, 0, 1, 1))
    error = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.2, clean.shape), (0, 0, width, width))
    curve = measured(clean + error)
    assert ratio(curve, clean, error.var()) == pytest.approx(1, abs=0.3)
    neighbours = np.corrcoef(error[..., 1:].ravel(), error[..., :-1].ravel())[0, 1]
    assert curve.correlation[0, 0, 0].item() == pytest.approx(neighbours, abs=0.1)


@pytest.mark.parametrize("frames", [np.full((2, 1, 32, 32), 0.5), np.random.default_rng(0).random((2, 1, 4, 5))])
def test_frames_that_cannot_be_measured_count_as_clean(frames):
    assert measured(frames).variance(torch.tensor(1.0)).max() < 1e-10


@given(st.floats(0, 0.1), st.floats(1e-6, 0.1), st.floats(0, 0.5))
def test_stabilising_gives_unit_slope_per_deviation_and_can_be_undone(a, b, offset):
    curve = NoiseCurve(*(torch.tensor(value, dtype=torch.float64) for value in (a, b + a * a, offset)))
    levels = torch.linspace(-0.2, 1, 50, dtype=torch.float64, requires_grad=True)
    stable = curve.stabilise(levels)
    torch.testing.assert_close(torch.autograd.grad(stable.sum(), levels)[0], curve.variance(levels).rsqrt())
    torch.testing.assert_close(curve.restore(stable), levels)


def test_drawn_noise_has_the_correlation_asked_for():
    noise = unit_noise(torch.Size((2, 3, 96, 96)), torch.tensor([0.6, 0.1, 0.4]), torch.Generator().manual_seed(0))
    found = noise.square().mean(), (noise * noise.roll(1, -1)).mean(), (noise * noise.roll(1, 1)).mean()
    assert found == pytest.approx((1, 0.6, 0.4), abs=0.06)


@given(st.floats(0.002, 0.998))
def test_dither_keeps_the_mean_of_any_fraction(value):
    dithered = quantise(np.full((1, 256, 256), value, "f4"), np.dtype("u1"), None, 0)
    assert dithered.mean() == pytest.approx(value, abs=1e-4)


def test_a_frame_that_hardly_changed_gets_no_dither():
    noisy = np.random.default_rng(0).integers(255, size=(1, 64, 64)).astype("f4")
    np.testing.assert_array_equal(quantise(noisy + 0.2, np.dtype("u1"), None, 0, noisy), noisy)


def test_whole_numbers_lose_nothing_where_the_noise_is_hardly_more_than_rounding():
    random = np.random.default_rng(0)
    clean = random.uniform(20, 200, (1, 256, 256))
    noisy = (clean + random.normal(0, 0.3, clean.shape)).round()
    written = quantise(clean + random.normal(0, 0.15, clean.shape), np.dtype("u1"), None, 0, noisy)
    assert np.square(written - clean).mean() < 0.8 * np.square(noisy - clean).mean()
