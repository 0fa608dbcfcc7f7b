import math

import numpy as np
import pytest
import scipy.stats
import torch

from rawvid.datamodules.pipeline.calibration import PonomarenkoFit
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.datamodules.reds import REDSUnprocessed
from rawvid.sensor.noise import HeteroscedasticGaussian, PoissonGaussian, PoissonTukey
from rawvid.sensor.noise_fit import fit_affine, flat_fields, ponomarenko, unclipped
from rawvid.stage import complete, pending


def draw(model, level, shape=(200, 200)):
    return model(torch.full(shape, level), torch.Generator().manual_seed(1)).double().numpy()


def test_gaussian_noise_is_normal_with_the_affine_variance():
    samples = draw(HeteroscedasticGaussian(0.01, 1e-3), 0.3).ravel()
    assert scipy.stats.kstest(samples, scipy.stats.norm(0.3, math.sqrt(0.004)).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("model", "read_noise"),
    [
        (PoissonGaussian(0.1, 4e-4), scipy.stats.norm(0, 0.02)),
        (PoissonTukey(4, 100, -0.2), scipy.stats.tukeylambda(-0.2, 0, 100 / 15583 * math.exp(0.5713577))),
    ],
)
@pytest.mark.parametrize("level", [0.0, 0.2])
def test_shot_noise_is_poisson_and_read_noise_adds_to_it(model, read_noise, level):
    random = np.random.default_rng(0)
    expected = model.a * scipy.stats.poisson(level / model.a).rvs(40000, random) + read_noise.rvs(40000, random)
    assert scipy.stats.ks_2samp(draw(model, level).ravel(), expected).pvalue > 0.01
    assert model.b == pytest.approx(read_noise.var(), rel=1e-4)


def test_each_extra_term_can_be_switched_on():
    plain, dn = draw(PoissonTukey(), 0.0, (2000, 50)), 200 / 15583
    rows, steps, bias = (
        (draw(PoissonTukey(**{term: True}), 0.0, (2000, 50)) - plain) / dn
        for term in ("row_noise", "quantisation", "colour_bias")
    )
    assert np.ptp(rows, axis=1).max() < 1e-3
    assert scipy.stats.kstest(rows[:, 0], scipy.stats.norm(0, 8**0.44829 * math.exp(-1.79771)).cdf).pvalue > 0.01
    assert scipy.stats.kstest(steps.ravel(), scipy.stats.uniform(-0.5, 1).cdf).pvalue > 0.01
    np.testing.assert_allclose(bias, np.tile(PoissonTukey.BIAS, (1000, 25)), atol=1e-3)


@pytest.mark.parametrize("model", [PoissonTukey(), PoissonTukey(2, 100, row_noise=True), PoissonGaussian(2e-3, 1e-4)])
def test_the_flat_field_fit_is_within_two_percent(model):
    (a, b), levels = fit_affine(flat_fields(model)), np.linspace(0, 1, 11)
    np.testing.assert_allclose(a * levels + b, model.a * levels + model.b, rtol=0.02)


def test_ponomarenko_is_not_misled_by_clipping():
    ramp = torch.linspace(-0.1, 1.2, 1024).expand(1, 1024, 1024)
    noisy = HeteroscedasticGaussian(2e-3, 1e-4)(ramp).clamp(0, 1)
    assert fit_affine(unclipped(ponomarenko(noisy)))[0] == pytest.approx(2e-3, rel=0.05)


@pytest.mark.parametrize(("a", "b"), [(1.76e-3, 1.24e-5), (6.9e-3, 3.3e-5)])
def test_ponomarenko_recovers_a_on_real_frames(real_data, storage, a, b):
    reds = PreparedFootage(REDSUnprocessed(real_data / "reds", {"class": "poisson_gaussian", "a": a, "b": b}), storage)
    fit = PonomarenkoFit(reds.store("train", "noisy"), "REDS")
    complete(pending([fit]))
    print(fit.result()["a"] / a)
    assert fit.result()["a"] == pytest.approx(a, rel=0.1)


def test_frame_differences_keep_still_texture_out_of_the_fit():
    scene = torch.linspace(0.1, 0.8, 512) + 0.03 * torch.randn(1, 512, 512)
    first, second = (HeteroscedasticGaussian(2e-3, 1e-4)(scene) for _ in range(2))
    (a, b), (_, with_texture) = (fit_affine(unclipped(ponomarenko(first, x))) for x in (second, None))
    assert a * 0.4 + b == pytest.approx(2e-3 * 0.4 + 1e-4, rel=0.07)
    assert with_texture > 5e-4


def test_texture_in_the_highlights_does_not_spoil_the_fit_in_the_shadows():
    levels = np.linspace(0, 1, 40) ** 2
    a, b = fit_affine(np.column_stack([levels, (7e-3 * levels + 3e-5) * np.where(levels > 0.7, 2, 1)]))
    assert a * 0.005 + b == pytest.approx(7e-3 * 0.005 + 3e-5, rel=0.1)


def test_points_that_bunch_together_give_no_negative_variance():
    a, b = fit_affine(np.array([[8.7, 6.5], [9.0, 7.0], [9.4, 7.5]]))
    assert (a * 9 + b, b) == pytest.approx((7, 0), abs=0.1)
