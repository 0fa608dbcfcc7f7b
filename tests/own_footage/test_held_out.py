"""The score without ground truth, against true PSNR."""

import kornia
import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import torch
from generated import as_kind, moving

import rawvid
from rawvid import Backbone, NoiseCurve, Objective
from rawvid.benchmark.stages.held_out import HeldOutScore
from rawvid.clip import NoisyClip
from rawvid.datamodules.pipeline.store import FrameStore, write_clip
from rawvid.models.checkpoints import load
from rawvid.models.guarded import denoise_guarded
from rawvid.models.inference import Inference, denoise_clip
from rawvid.models.predictor import Predictor
from rawvid.sensor.description import Sensor


class Blur(Backbone):
    def __init__(self, sigma):
        super().__init__()
        self.sigma = sigma

    def forward(self, frames):
        return kornia.filters.gaussian_blur2d(frames[:, 0], 13, (self.sigma, self.sigma))


class Mean(Backbone):
    """Follows a pan of whole pixels, or stays put."""

    window = 3

    def __init__(self, pan=0):
        super().__init__()
        self.pan = pan

    def forward(self, frames):
        return sum(frames[:, time].roll((time - 1) * self.pan, -1) for time in range(3)) / 3


def plain(net):
    return Predictor(net, Objective())


def stored(folder, noisy):
    write_clip(folder, 0, "clip", Sensor(None, 0, 1), enumerate(noisy.astype("f4")))
    return FrameStore(folder, 1)


def true_psnr(model, noisy, clean):
    clip = NoisyClip.of(torch.tensor(noisy).float())
    outputs = torch.stack(list(denoise_clip(model, clip, frames=range(2, 5))))
    return -10 * np.log10(np.square(outputs.numpy() - clean[2:5]).mean())


def grey(motion, length=7):
    return as_kind(moving("photograph", motion, length, (112, 128), np.random.default_rng(3)), "grey")


@pytest.mark.parametrize(
    ("motion", "noise", "estimator"),
    [
        ("drift", "white", "white noise"),
        ("ripple", "smeared", "correlated noise"),
        ("drift", "rows", "row noise"),
        ("still", "smeared", "still scene"),
    ],
)
def test_the_score_ranks_as_true_psnr_does(tmp_path, motion, noise, estimator):
    clean = grey(motion)
    white = np.random.default_rng(0).normal(0, 0.04, clean.shape)
    smeared = 2 * scipy.ndimage.gaussian_filter(white, (0, 0, 0.6, 0.6))
    noisy = clean + {"white": white, "smeared": smeared, "rows": white + white[..., :1] / 3}[noise]
    models = [load("starter"), *(plain(Blur(sigma)) for sigma in (0.1, 1.5, 4))]
    score = HeldOutScore(stored(tmp_path, noisy))
    assert estimator in score.estimator(0)
    true = [true_psnr(model, noisy, clean) for model in models]
    assert scipy.stats.kendalltau(true, [score(model, 0) for model in models])[0] == pytest.approx(1)


def test_a_fixed_pattern_is_not_taken_for_the_scene(tmp_path):
    random, wide = np.random.default_rng(0), scipy.ndimage.gaussian_filter(grey("still", 1)[0], (0, 1, 1))
    clean = np.stack([np.roll(wide, -3 * time, -1) for time in range(7)])
    noisy = clean + random.normal(0, 0.02, clean.shape) + random.normal(0, 0.02, wide.shape)
    score, identity, following = HeldOutScore(stored(tmp_path, noisy)), plain(Blur(0.1)), plain(Mean(3))
    assert "fixed pattern" in score.estimator(0)
    # A mean of three leaves a third of both kinds of noise. Taking the pattern for the scene, it would save nothing.
    saved = 10 ** (-score(identity, 0) / 10) - 10 ** (-score(following, 0) / 10)
    assert saved == pytest.approx(2 / 3 * 2 * 0.02**2, rel=0.5)


def test_blown_highlights_do_not_sway_the_score(tmp_path):
    clean = grey("still")
    noisy = clean + np.random.default_rng(0).normal(0, 0.03, clean.shape)
    noisy[..., :50] = 1
    noisy = noisy.clip(None, 1)
    score = HeldOutScore(stored(tmp_path, noisy))
    # A second exposure differs from a mean of three by 4/3 of the variance.
    assert score(plain(Mean()), 0) == pytest.approx(-10 * np.log10(4 / 3 * 0.03**2), abs=0.5)


def test_only_a_gain_beyond_its_uncertainty_is_clear(tmp_path):
    clean = grey("still")
    score = HeldOutScore(stored(tmp_path, clean + np.random.default_rng(0).normal(0, 0.04, clean.shape)))
    identity, mean = plain(Blur(0.1)), plain(Mean())
    verdicts = [score.compare(*pair) for pair in ((identity, mean), (mean, identity), (mean, mean))]
    assert [verdict.is_clear_gain for verdict in verdicts] == [True, False, False]
    assert abs(verdicts[0].after - verdicts[0].before - 10 * np.log10(2 / (4 / 3))) < 3 * verdicts[0].uncertainty < 1


def test_one_odd_pair_of_frames_is_no_fixed_pattern(tmp_path):
    random, wide = np.random.default_rng(0), scipy.ndimage.gaussian_filter(grey("still", 1)[0], (0, 1, 1))
    errors = random.normal(0, 0.02, (9, *wide.shape))
    errors[1] = 0.3 * errors[0] + 0.95 * errors[1]
    noisy = np.stack([np.roll(wide, -3 * time, -1) for time in range(9)]) + errors
    assert HeldOutScore(stored(tmp_path, noisy)).estimator(0).endswith("white noise")


def test_the_guarded_score_follows_what_denoise_delivers(tmp_path):
    clean = grey("drift")
    noisy = clean + np.random.default_rng(0).normal(0, 0.01, clean.shape)
    store, smear, noise = stored(tmp_path, noisy), plain(Blur(4)), NoiseCurve.of(0, 0.01**2)
    clip = NoisyClip.of(torch.tensor(noisy).float(), None, noise)
    delivered = denoise_guarded(smear, clip, Inference(keep_levels=True))
    error = np.square(torch.stack(list(delivered)).numpy() - clean).mean()
    guarded = HeldOutScore(store, noise=noise, guarded=True)(smear, 0)
    assert guarded == pytest.approx(-10 * np.log10(error + 0.01**2), abs=0.2)
    assert guarded > HeldOutScore(store, noise=noise)(smear, 0) + 3


def test_the_noise_of_a_textured_band_is_measured_with_the_other_bands():
    random = np.random.default_rng(0)
    clean = np.full((3, 128, 128), 0.5)
    clean[:, 48:78] += random.normal(0, 0.03, (3, 30, 128))  # as spray, new in each frame
    np.save("in.npy", (clean + random.normal(0, 0.02, clean.shape)).astype("f4"))
    camera = {"camera.cfa": "none", "camera.white": 1, "subset.size": 128}
    (row,) = rawvid.run("own", "smoke", data="in.npy", only="noisy", figures=False, **camera)["rows"]
    assert row["held_out_psnr"] == pytest.approx(-10 * np.log10(2 * 0.02**2), abs=0.5)


def test_moving_stripes_in_the_held_out_rows_are_not_taken_for_row_noise(tmp_path):
    random, stores = np.random.default_rng(0), []
    waves = random.normal(0, 0.015, (7, 1, 32, 1))
    for name, rows, scene in (("middle", 32, waves + np.linspace(0, 0.4, 128)), ("top", 96, 0.2)):
        (folder := tmp_path / name).mkdir()
        noisy = 0.3 + scene + random.normal(0, 0.04, (7, 1, rows, 128))
        write_clip(folder, 0, f"clip, {name}", Sensor(None, 0, 1), enumerate(noisy.astype("f4")))
        stores.append(FrameStore(folder, 1))
    assert "white noise" not in HeldOutScore(stores[0]).estimator(0)
    assert "white noise" in HeldOutScore(stores[0], rest=stores[1]).estimator(0)
