import numpy as np
import pytest
import scipy.ndimage
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rawvid.models.baselines import GaussianBlur
from rawvid.sensor.bayer import PATTERNS, mosaic, phase
from rawvid.sensor.demosaic import hamilton_adams, malvar
from rawvid.sensor.metrics import psnr, ssim
from rawvid.sensor.render import render
from rawvid.sensor.unprocess import XYZ_TO_CAMERA, draw_gains, match_range, unprocess

patterns, sides = st.sampled_from(PATTERNS), st.integers(6, 17)


@given(patterns, sides, sides)
def test_a_mosaic_samples_the_colour_that_its_pattern_names(cfa, height, width):
    rgb = torch.rand(3, height, width)
    expected = [[rgb["RGB".index(cfa[y % 2 * 2 + x % 2]), y, x] for x in range(width)] for y in range(height)]
    assert torch.equal(mosaic(rgb, cfa)[0], torch.tensor(expected))


@given(patterns, patterns)
def test_dropping_the_phase_changes_the_pattern(source, target):
    rgb, (row, column) = torch.rand(3, 6, 6), phase(source, target)
    assert torch.equal(mosaic(rgb, source)[:, row:, column:], mosaic(rgb[:, row:, column:], target))


@given(patterns, sides, sides, st.sampled_from([hamilton_adams, malvar]))
def test_demosaicing_keeps_samples_and_is_exact_on_ramps(cfa, height, width, demosaic):
    raw = torch.rand(1, 1, height, width)
    assert torch.equal(mosaic(demosaic(raw, cfa), cfa), raw)
    ramp = torch.rand(3, 1, 1) + 0.01 * torch.arange(height + 8)[:, None] + 0.02 * torch.arange(width + 8)
    torch.testing.assert_close(demosaic(mosaic(ramp, cfa)[None], cfa)[0, :, 3:-3, 3:-3], ramp[:, 3:-3, 3:-3])


@pytest.mark.parametrize("cfa", PATTERNS)
def test_hamilton_adams_follows_edges_and_has_a_true_gradient(cfa):
    stripes = torch.rand(16).expand(3, 16, 16)
    for picture in (stripes, stripes.mT):
        torch.testing.assert_close(hamilton_adams(mosaic(picture, cfa)[None], cfa)[0], picture)
    raw = torch.rand(1, 1, 10, 10, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: hamilton_adams(x, cfa)[..., 3:7, 3:7], raw)


def test_malvar_has_the_published_kernels():
    raw = torch.rand(1, 1, 10, 10)
    green = [[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]]
    across = [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1], [0, -1, 0, -1, 0], [0, 0, 0.5, 0, 0]]
    opposite = [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5], [0, 2, 0, 2, 0], [0, 0, -1.5, 0, 0]]
    for kernel, site in ((green, (1, 4, 4)), (across, (0, 4, 5)), (opposite, (2, 4, 4))):
        expected = scipy.ndimage.correlate(raw[0, 0].numpy(), np.array(kernel) / 8)[site[1:]]
        assert malvar(raw, "RGGB")[0][site].item() == pytest.approx(expected, abs=1e-6)


def test_rendering_balances_then_applies_gamma():
    raw = mosaic(torch.tensor([0.1, 0.2, 0.05]).view(3, 1, 1).expand(3, 8, 8), "GRBG")
    assert (render(raw, "GRBG", (2, 1, 4)) == round(255 * 0.2 ** (1 / 2.2))).all()


def test_processing_undoes_unprocessing_up_to_the_dither():
    srgb, gains = torch.randint(90, 170, (3, 32, 32)).float(), draw_gains(3)
    raw = unprocess(srgb, gains, 1, torch.Generator().manual_seed(0)).double().numpy()
    to_xyz = [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.072175], [0.0193339, 0.119192, 0.9503041]]
    matrix = np.array(XYZ_TO_CAMERA[1]) @ to_xyz
    x = np.linalg.solve(matrix / matrix.sum(1, keepdims=True), raw.reshape(3, -1) / np.array(gains)[:, None])
    x = x ** (1 / 2.2)
    error = 255 * (3 * x**2 - 2 * x**3) - srgb.flatten(1).numpy()
    assert np.abs(error).max() < 0.51
    assert error.std() == pytest.approx(12**-0.5, rel=0.05)


def test_white_is_scaled_by_the_gains_like_any_other_level():
    raw = unprocess(torch.full((3, 8, 8), 256.0), (0.4, 0.8, 0.5), 1, torch.Generator().manual_seed(0))
    assert raw.mean((1, 2)).tolist() == pytest.approx([0.4, 0.8, 0.5], abs=1e-3)


def test_gains_stay_in_range_and_never_brighten():
    red, green, blue = np.array([draw_gains(seed) for seed in range(500)]).T
    assert green.max() == 1
    assert np.all((green / red >= 1.9) & (green / red <= 2.4) & (green / blue >= 1.5) & (green / blue <= 1.9))


def test_range_matching_maps_both_percentiles():
    slope, offset = match_range((0.1, 0.6), (0.02, 0.9))
    assert [slope * x + offset for x in (0.1, 0.6)] == pytest.approx([0.02, 0.9])


@given(st.integers(1, 3), st.integers(12, 24), st.integers(12, 24), st.floats(0.002, 0.2), st.booleans())
def test_metrics_agree_with_scikit_image_whatever_the_batch(count, height, width, sigma, autocast):
    truth = torch.rand(count, 3, height, width)
    output = truth + sigma * torch.randn_like(truth) * torch.arange(1, count + 1).view(-1, 1, 1, 1)
    with torch.autocast("cpu", enabled=autocast):
        ours = torch.stack([psnr(output, truth), ssim(output, truth), ssim(output, truth, "uniform")], 1)
    common = {"data_range": 1, "channel_axis": 0}
    for values, x, y in zip(ours.tolist(), output.double().numpy(), truth.double().numpy(), strict=True):
        gaussian = structural_similarity(x, y, gaussian_weights=True, use_sample_covariance=False, **common)
        expected = [peak_signal_noise_ratio(y, x, data_range=1), gaussian, structural_similarity(x, y, **common)]
        assert values == pytest.approx(expected, abs=1e-4)


def test_cvf_sids_ssim_is_scikit_images_with_a_data_range_of_two():
    x, y = 0.1 * torch.rand(2, 1, 3, 20, 24)
    expected = structural_similarity(x[0].numpy(), y[0].numpy(), channel_axis=0, data_range=2)
    assert ssim(x, y, "uniform_range2").item() == pytest.approx(expected, abs=1e-5)


def test_matlab_ssim_filters_the_volume():
    x, y = np.random.default_rng(0).random((2, 3, 20, 24))
    y = x + 0.2 * y

    def mean(z):
        return scipy.ndimage.gaussian_filter(z, 1.5, mode="nearest", radius=5)

    luminance = (2 * mean(x) * mean(y) + 1e-4) / (mean(x) ** 2 + mean(y) ** 2 + 1e-4)
    spread = mean(x * x) - mean(x) ** 2 + mean(y * y) - mean(y) ** 2
    expected = (luminance * (2 * (mean(x * y) - mean(x) * mean(y)) + 9e-4) / (spread + 9e-4)).mean()
    assert ssim(torch.tensor(x)[None], torch.tensor(y)[None], "matlab").item() == pytest.approx(expected, abs=1e-5)


def test_the_blur_floor_is_a_gaussian_of_sigma_two():
    frames = torch.rand(1, 1, 3, 20, 30)
    expected = scipy.ndimage.gaussian_filter(frames[0, 0].numpy(), (0, 2, 2), mode="nearest")
    np.testing.assert_allclose(GaussianBlur()(frames)[0], expected, atol=1e-6)
