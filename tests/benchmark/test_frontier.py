"""The methods beyond the papers."""

from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest
import scipy.stats
import torch
from helpers import denoised
from hypothesis import given, settings
from hypothesis import strategies as st

import rawvid
from rawvid import Backbone, Needs
from rawvid.losses.centre_blind import CentreBlind
from rawvid.losses.posterior import Posterior
from rawvid.losses.recorruption import Recorruption, unclip
from rawvid.models.checkpoints import load
from rawvid.models.module import Denoiser
from rawvid.models.padding import padded_indices
from rawvid.models.preflight import made_up_batch
from rawvid.models.udvd import UDVD
from rawvid.sensor.noise import HeteroscedasticGaussian


def as_if_trained(objective):
    """A fresh head ignores its inputs, which would hide a leak."""
    for parameter in objective.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return Denoiser(UDVD(blind=True, width=0.06), objective)


@settings(max_examples=12)
@given(st.integers(1, 6), st.sampled_from(["mirror", "repeat"]), st.sampled_from([0, 1, -1]), st.integers(0, 98))
def test_centre_blind_never_sees_its_target_even_where_frames_repeat(length, edges, place, pixel):
    model, centre, (y, x) = as_if_trained(CentreBlind()).double(), place % length, divmod(pixel, 11)
    clip = torch.rand(length, 1, 9, 11, dtype=torch.float64, requires_grad=True)

    def output(clip):
        return model(clip[None, padded_indices(centre - 2, centre + 3, length, edges)])[0, 0, y, x]

    (gradient,) = torch.autograd.grad(output(clip), clip)
    others = set(padded_indices(centre - 2, centre + 3, length, edges)) - {centre}
    assert set(gradient[:, 0, y, x].nonzero().flatten().tolist()) == others
    # A gradient cannot show what passes through a detach or a comparison.
    changed = clip.detach().clone()
    changed[centre, 0, y, x] += 5
    torch.testing.assert_close(output(changed), output(clip), rtol=0, atol=1e-12)


class Flat(Backbone):
    window, blind = 5, True

    def forward(self, frames):
        return torch.full_like(frames[:, 0], 0.3)


def fitted(objective, scene_deviation, steps=150):
    """The true squared error after training on still scenes that vary about the network's estimate."""
    noise, optimizer = HeteroscedasticGaussian(0, 0.01**2), torch.optim.Adam(objective.parameters(), 2e-3)
    batch = made_up_batch(objective.needs, 5, 1, None, 32, range(2))
    for _ in range(steps):
        clean = 0.3 + scene_deviation * torch.randn(2, 1, 1, 32, 32)
        batch.noisy, batch.served["noise_model"] = noise(clean.expand(-1, 5, -1, -1, -1)), noise
        optimizer.zero_grad()
        sum(objective(Flat(), batch).values()).backward()
        optimizer.step()
    return (objective.predict(Flat(), batch.noisy) - clean[:, 0]).square().mean().item()


@pytest.mark.parametrize(("objective", "frames"), [(CentreBlind, 4), (Posterior, 5)])
def test_a_still_scene_ends_near_the_gaussian_posterior(objective, frames):
    built = objective(other_frames=True) if objective is Posterior else objective()
    assert fitted(built, 0.01) == pytest.approx(0.01**2 / (1 + frames), rel=0.12)


def test_the_posterior_gives_the_pixel_back():
    assert fitted(Posterior(), 0.02) < 1.1 / (0.02**-2 + 0.01**-2)


def test_the_posteriors_variance_is_blind_too():
    head, frames = as_if_trained(Posterior()).objective.log_ratio, torch.rand(1, 5, 1, 8, 8, requires_grad=True)
    (gradient,) = torch.autograd.grad(head(torch.rand(1, 1, 8, 8), frames)[..., 3, 4].sum(), frames)
    assert gradient[0, 2].any()
    assert not gradient[0, 2, 0, 3, 4]


def test_refined_tiles_equal_whole_frames():
    model, clip = as_if_trained(Posterior(other_frames=True)).double(), torch.rand(2, 1, 13, 301, dtype=torch.float64)
    with torch.no_grad():
        whole = torch.cat([model(clip[None, padded_indices(t - 2, t + 3, 2)]) for t in range(2)])
    streamed = denoised(model, clip, tile=75)
    torch.testing.assert_close(streamed, whole.float(), atol=1e-5, rtol=1e-5)


def test_unclipping_restores_the_noise_that_black_cut_off():
    noise, level = HeteroscedasticGaussian(1e-3, 1e-4), torch.full((50_000,), 0.004)
    restored = unclip(noise(level).clamp(min=0), level, noise, torch.Generator().manual_seed(1))
    assert scipy.stats.kstest(restored, scipy.stats.norm(0.004, (4e-6 + 1e-4) ** 0.5).cdf).pvalue > 0.01


def test_recorruption_changes_the_centre_frame_alone():
    class Spy(Flat):
        def forward(self, frames):
            self.seen = frames
            return super().forward(frames)

    net, batch = Spy(), made_up_batch(Needs(noise_model=True), 5, 1, None, 16, range(2))
    Recorruption()(net, batch)
    assert [torch.equal(net.seen[:, t], batch.noisy[:, t]) for t in range(5)] == [True, True, False, True, True]


@pytest.mark.slow
def test_the_frontier_plots_a_cheaper_student_that_needs_no_ground_truth(smoke, copy_of):
    data, only = copy_of("SIDD"), {"only": "recorruption,posterior,centre_blind,student", "rows": "exp2"}
    for path in data.glob("SIDD/*_00[1-6]_GP*/*GT_RAW/*.MAT"):
        with h5py.File(path, "r+") as file:
            file["x"][...] = np.nan
    rows = {row["method"]: row for row in smoke("frontier", **only, figures=True, roots={"sidd_static": data})["rows"]}
    assert rows["recorruption"]["flops_per_frame"] > 4 * rows["student"]["flops_per_frame"]
    assert Path("out/figures/frontier.pdf").read_bytes().startswith(b"%PDF")

    rawvid.export(checkpoint := Path("out", rows["posterior"]["checkpoint"]), "model.onnx")
    frames = torch.rand(1, 5, 1, 20, 30)
    (found,) = onnxruntime.InferenceSession("model.onnx").run(None, {"frames": frames.numpy()})
    np.testing.assert_allclose(found, load(checkpoint)(frames).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("methods.student.teacher", "student", "must be another"),
        ("methods.student.teacher", "recoruption", "there is no method"),
        ("methods.student.objective", "recorruption", "cannot learn from a teacher"),
        ("recorruption.alpha", [0.1, 0.5], "has several columns"),
        ("methods.noisy.budget", 2, "for a method with an objective"),
    ],
)
def test_a_teacher_that_cannot_teach_is_refused(smoke, key, value, message):
    with pytest.raises(rawvid.RawvidError, match=message):
        smoke("frontier", only="student", **{key: value})
