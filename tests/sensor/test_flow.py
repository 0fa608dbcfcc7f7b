import numpy as np
import pytest
import torch

from rawvid.datamodules.reds import REDSUnprocessed
from rawvid.datamodules.sample.scenes import dead_leaves
from rawvid.sensor.bayer import PATTERNS, mosaic
from rawvid.sensor.flow import estimate_motion, full_resolution
from rawvid.sensor.occlusion import collisions, divergent, mismatched
from rawvid.sensor.warp import warp


@pytest.mark.parametrize("method", ["tvl1", "dis"])
def test_flow_lies_on_the_reference_and_points_into_the_other_frame(method):
    scene = torch.from_numpy(dead_leaves(np.random.default_rng(0), 160)).permute(2, 0, 1)
    reference, moving = mosaic(scene[:, 8:136, 8:136], "RGGB"), mosaic(scene[:, 10:138, 5:133], "RGGB")
    x, y, mask = estimate_motion(*(x + 0.05 * torch.randn_like(x) for x in (reference, moving)), method)
    assert (x.median().item(), y.median().item()) == pytest.approx((3, -2), abs=0.3)
    assert mask[8:-8, 8:-8].mean() > 0.7


@pytest.mark.parametrize("cfa", PATTERNS)
def test_warping_a_mosaic_by_an_odd_shift_keeps_its_colours(cfa):
    scene = torch.tensor([0.1, 0.5, 0.3]).view(3, 1, 1) + 0.01 * torch.arange(25) + 0.02 * torch.arange(24)[:, None]
    flow = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, 24, 24)
    warped, inside = warp(mosaic(scene[..., :24], cfa)[None], flow, cfa)
    torch.testing.assert_close(warped[0, :, 4:-4, 4:-5], mosaic(scene[..., 1:], cfa)[:, 4:-4, 4:-5])
    assert inside[0, 0, 5].tolist() == [True] * 21 + [False] * 3


def test_each_part_of_the_mask_finds_its_fault_and_nothing_else():
    flow = torch.zeros(2, 64, 64)
    flow[0, :, :32] = 4
    assert collisions(flow).all(0).nonzero().flatten().tolist() == list(range(28, 36))
    assert divergent(flow).all(0).nonzero().flatten().tolist() == list(range(30, 34))
    reference, warped = 0.02 * torch.randn(2, 96, 96)
    warped[40:50, 40:50] += 0.3
    found = mismatched(reference, warped)
    assert found[40:50, 40:50].all()
    assert found[:25].float().mean() < 0.1


@pytest.mark.parametrize("method", ["tvl1", "dis"])
def test_warping_beats_no_warping_on_real_frames_under_low_light_noise(real_data, method):
    for clip in REDSUnprocessed(real_data / "reds", "poisson_tukey").found["train"]:
        noisy, clean = (
            torch.from_numpy(frames.sensor.normalise(np.stack([frames.decode(0), frames.decode(1)])))
            for frames in (clip.noisy, clip.clean)
        )
        motion = full_resolution(estimate_motion(*noisy, method))
        warped, inside = warp(clean[1:], motion[None, :2], "RGGB")
        kept = inside[0] & (motion[2:] > 0)
        before, after = ((x - clean[0])[kept].square().mean() for x in (clean[1], warped[0]))
        print(clip.name, -10 * before.log10(), -10 * after.log10(), kept.float().mean())
        assert kept.float().mean() > 0.4
        assert after < before


def test_the_mask_keeps_the_highlights_of_a_still_scene_and_finds_a_faint_change_in_its_shadows():
    generator = torch.Generator().manual_seed(0)
    scene = (torch.linspace(0.1, 0.9, 192) ** 3).expand(128, 192)
    reference, warped = (0.002 * torch.poisson(scene / 0.002, generator) for _ in range(2))
    warped[60:70, 5:15] += 0.005
    found = mismatched(reference, warped)
    assert found[:, -19:].float().mean() < 0.08
    assert found[62:68, 7:13].all()
