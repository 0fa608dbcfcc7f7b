"""`denoise` on awkward footage. RAWVID_SWEEP=200 runs the whole sweep."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import torch
from footage import CAMERA, FLAGS, gain, record
from generated import as_kind, denoised, developed, generated, moving

import rawvid
from rawvid import Backbone, Denoiser, Objective
from rawvid.cli import main
from rawvid.models import checkpoints
from rawvid.models.tensor_files import write_tensors

SWEEP = int(os.environ.get("RAWVID_SWEEP", 0))
LIKE_NOISE = {"stripes": 1058, "stripes and a cut": 1182, "grass": 1276, "print and a cut": 1078, "aliasing": 1248}
LIKE_NOISE |= {"drifting aliases": 5164, "stripes that look alike across a cut": 6085}
LIKE_NOISE |= {"grain moved by odd pixels": 10039, "aliases and a cut": 7049, "ripples": 13054, "drifting grain": 12334}
LIKE_NOISE |= {"tangled grass": 11485, "tangled grass across a cut": 6137, "clouds and a cut": 30026}
UNTUNED = range(31_000, 31_000 + SWEEP)
"""No threshold was chosen on these seeds. Move on to others once one has been."""
HARMED = (7069, 10158)
FALSE_COLOURS, SPECKLED_GRASS = (69, 188, 29, 104, 126), (22, 156, 179)
"""Seeds of `developed`."""


def discs(frames, side=64):
    """A still scene (T, H, W) from 0.15 to 1."""
    return as_kind(moving("discs", "still", frames, (side, side), np.random.default_rng(1)), "grey")[:, 0]


def grey(frames, **options):
    return rawvid.denoise(frames, cfa="none", **options)


@pytest.mark.parametrize("seed", UNTUNED or [*range(16), *LIKE_NOISE.values(), *HARMED])
def test_no_generated_clip_ends_below_its_input(seed, request):
    if seed in HARMED:
        request.applymarker(pytest.mark.xfail(reason="the scene's own finest texture is taken for noise", strict=True))
    clip = generated(seed)
    assert clip.gain(denoised(clip)) > -0.1, clip.description


@pytest.mark.parametrize("seed", range(SWEEP) or [*range(6), *FALSE_COLOURS, *SPECKLED_GRASS])
def test_no_demosaiced_clip_ends_below_its_input(seed, request):
    if seed in SPECKLED_GRASS:
        request.applymarker(
            pytest.mark.xfail(reason="the colour speckle of aliased grass is taken for noise", strict=True)
        )
    clip = developed(seed)
    assert clip.gain(denoised(clip)) > -0.1, clip.description


@pytest.mark.parametrize("seed", [3, 40])
def test_demosaiced_footage_that_is_noisy_still_gains(seed):
    clip = developed(seed)
    assert clip.gain(denoised(clip)) > 5, clip.description


@pytest.mark.parametrize("seed", range(SWEEP // 10 or 1))
def test_adapting_never_ends_below_plain_denoising(seed):
    clip = generated(seed, (112, 112), 8)
    adapted = denoised(clip, adapt=True, settings={} if SWEEP else {"train.steps": 5, "train.batch": 2})
    assert clip.gain(adapted) > clip.gain(denoised(clip)) - 0.1, clip.description


@pytest.mark.parametrize(("seed", "cause"), [(14, "mostly rounding"), (8, "under one photon")])
def test_noise_that_the_score_cannot_judge_is_not_adapted_to(capsys, seed, cause):
    denoised(generated(seed, (112, 112), 8), adapt=True)
    assert cause in capsys.readouterr().err


def test_an_unknown_offset_changes_nothing():
    clean = discs(4) * 20
    noisy = np.random.default_rng(0).poisson(clean)
    low, high = (gain(grey((noisy + offset).astype("u2")), noisy + offset, clean + offset) for offset in (100, 32768))
    assert high == pytest.approx(low, abs=0.2)
    assert low > 6


@pytest.mark.parametrize(("softness", "least"), [(0.6, -0.02), (3, 2)])
def test_the_middle_of_a_long_still_scene_is_as_clean_as_its_mean_and_a_flash_survives(softness, least):
    random = np.random.default_rng(0)
    scene = scipy.ndimage.gaussian_filter(random.normal(size=(40, 40)), softness) * 60 + 200
    clean = np.repeat(scene[None], 64, 0)
    clean[10, 8:12, 8:12] += 60
    noisy = random.poisson(clean).astype("f4")
    output = grey(noisy, white=1000)
    assert gain(output[32], noisy.mean(0), scene) > least
    assert (output[10] - scene)[8:12, 8:12].mean() > 0.8 * (noisy[10] - scene)[8:12, 8:12].mean()


@pytest.mark.parametrize("cfa", ["none", "RGGB"])
@pytest.mark.parametrize(("width", "when"), [(0.1, slice(None)), (0.1, 2), (1.2, slice(None)), (1.2, 2)])
def test_points_and_one_frame_events_keep_their_height(cfa, width, when):
    y, x = np.mgrid[:64, :64]
    spots = sum(np.exp(-((y - r) ** 2 + (x - c) ** 2) / 2 / width**2) for r in (10, 31, 52) for c in (11, 32, 53))
    clean = np.full((5, 64, 64), 400.0)
    clean[when] += 10 * 20 * spots
    output = rawvid.denoise(np.random.default_rng(0).poisson(clean).astype("u2"), cfa=cfa, black=0, white=1023)
    assert output[2][spots > 0.99].mean() - 400 > 0.8 * 200


def test_a_faint_flash_of_a_whole_cell_keeps_its_height():
    y, x = np.mgrid[:72, :72]
    cells = np.hypot(y % 24 - 12, x % 24 - 12) < 4.5
    clean = np.repeat((100.0 + 100 * cells)[None], 7, 0)
    clean[3] += 20 * cells
    noisy = np.random.default_rng(1).poisson(clean).astype("u2")
    assert grey(noisy)[3][cells].mean() - 200 > 0.8 * (noisy[3][cells].mean() - 200)


def test_hot_pixels_spoil_no_neighbour_and_go_if_asked():
    noisy, clean = record(4)
    hot = np.zeros(noisy.shape[1:], bool)
    hot[:40:13, :60:17] = True
    near = scipy.ndimage.binary_dilation(hot, np.ones((5, 5))) & ~hot
    spoilt = np.where(hot, 4000, noisy).astype("u2")
    sound, kept = (rawvid.denoise(frames, **CAMERA | {"white": 4095}) for frames in (noisy, spoilt))
    # The neighbours lose what the hot pixel would have told of the scene, and no more.
    assert gain(kept[:, near], sound[:, near], clean[:, near]) > -1.5
    assert (kept[:, hot] == 4000).all()
    removed = rawvid.denoise(spoilt, remove_hot_pixels=True, **CAMERA | {"white": 4095})
    assert np.abs(removed - clean)[:, hot].mean() < 30


def test_sparse_counts_keep_their_mean():
    noisy = np.random.default_rng(0).poisson(discs(8, 128) * 0.1).astype("u1")
    assert grey(noisy).mean() == pytest.approx(noisy.mean(), rel=0.05)
    assert gain(grey(noisy, as_float=True), noisy, discs(8, 128) * 0.1) > 10


def test_a_gain_that_changes_within_the_clip_is_followed():
    clean = discs(8) * 1000
    gains = np.array([2.0] * 4 + [30.0] * 4)[:, None, None]
    noisy = (gains * np.random.default_rng(0).poisson(clean / gains)).astype("u2")
    assert min(map(gain, grey(noisy), noisy, clean)) > 5


def test_strength_keeps_that_share_of_the_grain():
    noisy, _ = record()
    whole, half = (rawvid.denoise(noisy, strength=strength, as_float=True, **CAMERA) for strength in (1, 0.5))
    np.testing.assert_allclose(half, (whole + noisy) / 2, atol=1e-3)
    np.testing.assert_array_equal(rawvid.denoise(noisy, strength=0, **CAMERA), noisy)


def test_the_noise_can_be_given_as_inspect_prints_it():
    noisy, clean = record()
    np.save("in.npy", noisy)
    for name, noise in (("true", "4,25"), ("faint", "0.01,0.1")):
        assert main(["denoise", "in.npy", f"{name}.npy", *FLAGS, "--noise", noise]) == 0
    assert gain(np.load("true.npy"), noisy, clean) > 3
    assert abs(gain(np.load("faint.npy"), noisy, clean)) < 0.5


@pytest.mark.parametrize("option", [{"noise": (0, 0)}, {"noise": (-1, 5)}, {"noise": (1, 1, 2)}, {"strength": 1.5}])
def test_impossible_options_are_refused(option):
    with pytest.raises(rawvid.RawvidError, match=next(iter(option))):
        rawvid.denoise(record()[0], **CAMERA, **option)


class Smear(Backbone):
    """As weights for far stronger noise behave."""

    def forward(self, frames):
        return torch.nn.functional.avg_pool2d(frames[:, 0], 7, 1, 3, count_include_pad=False)


def test_any_checkpoint_is_held_to_the_measured_noise():
    clean = discs(3) * 4000
    noisy = np.random.default_rng(0).poisson(clean).astype("u2")
    model = Denoiser(Smear(), Objective())
    content = {"format_version": checkpoints.FORMAT_VERSION, "hyper_parameters": dict(model.hparams), "state_dict": {}}
    write_tensors(Path("smear.ckpt"), content)
    unbounded = model(torch.tensor(noisy.astype("f4"))[:, None, None])[:, 0].numpy()
    assert gain(unbounded, noisy, clean) < -10
    assert gain(grey(noisy, checkpoint="smear.ckpt", plugins=[Smear]), noisy, clean) > -0.5


@pytest.mark.parametrize("beside", [0.5, 2000])
def test_sparse_counts_keep_their_mean_beside_a_brighter_part(beside):
    clean = np.full((6, 96, 128), 0.1)
    clean[..., 64:] = beside
    noisy = np.random.default_rng(0).poisson(clean).clip(0, 1023).astype("u2")
    assert grey(noisy, white=1023)[..., :48].mean() == pytest.approx(noisy[..., :48].mean(), rel=0.1)


def test_a_single_frame_of_texture_that_runs_one_way_is_left_alone():
    random = np.random.default_rng(0)
    blades = scipy.ndimage.gaussian_filter(random.normal(size=(128, 128)), (3, 0.5))
    clean = 128 + 25 * blades / blades.std()
    noisy = (clean + random.normal(size=clean.shape)).round().astype("u1")
    assert gain(grey(noisy), noisy, clean) > -0.1


@pytest.mark.parametrize("seed", range(3))
def test_smeared_noise_that_is_as_strong_as_the_scene_is_removed(seed):
    smeared = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(4, 96, 96)), (0, 1.3, 1.3))
    clean = np.broadcast_to(np.linspace(100, 140, 96), smeared.shape)
    noisy = (clean + 8 * smeared / smeared.std()).round().astype("u1")
    assert gain(grey(noisy), noisy, clean) > 5


def test_a_single_frame_of_specks_is_not_taken_for_smeared_noise():
    clip = generated(2566, length=1)
    assert clip.gain(denoised(clip)) > -0.1
