"""The mean over mirrored views, against what the networks' own symmetries predict."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from footage import CAMERA, FLAGS, gain, record
from hypothesis import given, settings
from hypothesis import strategies as st

import rawvid
from rawvid import Backbone, Objective
from rawvid.cli import main
from rawvid.clip import NoisyClip
from rawvid.models import views
from rawvid.models.inference import Inference
from rawvid.models.predictor import Predictor
from rawvid.sensor.bayer import colour_masks
from rawvid.sensor.noise_curve import NoiseCurve


class Network(Backbone):
    window = 3
    any_size = True
    takes_noise = True

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, frames, noise):
        return self.function(frames, noise)


def averaged(function, clip, count, first=0, report=lambda share: None):
    model = Predictor(Network(function), Objective())
    return torch.stack(list(views.denoise_views(model, clip, Inference(), count, first, report)))


def random_clip(*shape, cfa=None):
    frames = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return frames, NoisyClip.of(frames, cfa, NoiseCurve.of(1e-3, 1e-4))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 110), st.integers(4, 9), st.integers(4, 9), st.integers(1, 4), st.floats(0, 0.99))
def test_each_view_returns_to_its_place_with_its_own_noise_and_colours(length, height, width, count, share):
    frames, clip = random_clip(length, 1, height, width, cfa="GRBG")
    variances, first = torch.arange(1.0, length + 1).view(1, -1, 1, 1, 1), int(share * length)
    clip, shares = replace(clip, noise=replace(clip.noise, b=variances)), []

    def marked(window, noise):
        return window[:, 1] + noise.of_frame(1).b * colour_masks("GRBG", window)[0]

    expected = frames.clone()
    expected[..., ::2, 1::2] += variances[0]
    torch.testing.assert_close(averaged(marked, clip, count, first, shares.append), expected[first:])
    assert shares == sorted(shares)


def test_four_views_of_a_shift_give_the_mean_of_four_shifts():
    x, clip = random_clip(60, 3, 8, 9)
    output = averaged(lambda window, noise: window[:, 2].roll((-1, -1), (-2, -1)), clip, 4)
    later, earlier = x[2:, :, 2:], x[:-2, :, :-2]
    expected = (later[..., 2:] + later[..., :-2] + earlier[..., 2:] + earlier[..., :-2]) / 4
    torch.testing.assert_close(output[1:-1, :, 1:-1, 1:-1], expected)


def test_more_views_denoise_better():
    noisy, clean = record(6, (64, 96))
    np.save("in.npy", noisy)
    assert main(["denoise", "in.npy", "out.npy", *FLAGS, "--float", "--views", "2"]) == 0
    assert gain(np.load("out.npy"), rawvid.denoise(noisy, as_float=True, **CAMERA), clean) > 0.05


@pytest.mark.parametrize("count", [0, 5])
def test_a_count_of_views_that_there_is_not_is_refused(count):
    with pytest.raises(rawvid.RawvidError, match="views"):
        rawvid.denoise(record()[0], views=count, **CAMERA)
