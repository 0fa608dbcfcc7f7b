"""The recurrent backbone, its export and its training script."""

import json
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from footage import CAMERA, gain, record
from generated import as_kind, moving

import rawvid
from rawvid import NoiseCurve
from rawvid.clip import NoisyClip
from rawvid.models.checkpoints import load
from rawvid.models.inference import Inference, denoise_clip
from rawvid.sensor.tracking import refine_flow
from scripts import scenes, starter

ROOT = Path(__file__).parents[2]
NOISE = NoiseCurve.of(0, 0.03**2)


def footage(length, size, kind="RGGB", motion="fast"):
    clean = torch.tensor(as_kind(moving("photograph", motion, length, size, np.random.default_rng(0)), kind)).float()
    return clean + 0.03 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)), clean


def through(frames, cfa="RGGB", noise=NOISE, **settings):
    return torch.stack(list(denoise_clip(load("starter"), NoisyClip.of(frames, cfa, noise), Inference(**settings))))


def test_tiles_leave_no_seam():
    noisy, _ = footage(2, (40, 300))
    torch.testing.assert_close(through(noisy, tile=104), through(noisy), rtol=0, atol=1e-4)


def test_chunks_leave_no_seam_and_flow_may_run_ahead():
    noisy, clean = footage(12, (48, 48), motion="drift")
    whole, chunked = through(noisy), through(noisy, chunk=4)
    assert min(map(gain, chunked.numpy(), whole.numpy(), clean.numpy())) > -0.2
    torch.testing.assert_close(through(noisy, chunk=4, flow_ahead=True), chunked, rtol=0, atol=0)


def test_exposure_and_offset_drop_out():
    noisy, _ = footage(2, (40, 40))
    noise = NoiseCurve(torch.tensor(0.0), NOISE.b / 100, torch.tensor(0.5))
    torch.testing.assert_close((through(noisy / 10 + 0.5, noise=noise) - 0.5) * 10, through(noisy), rtol=0, atol=5e-3)


@pytest.mark.parametrize("kind", ["GRBG", "GBRG", "BGGR", "grey", "rgb"])
def test_moving_neighbours_help_every_kind_of_frame(kind):
    (noisy, clean), cfa = footage(3, (64, 64), kind), kind if kind.isupper() else None
    assert gain(through(noisy, cfa)[1].numpy(), through(noisy[1:2], cfa)[0].numpy(), clean[1].numpy()) > 0.5


def test_flow_is_refined_to_a_fraction_of_a_pixel():
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    reference, shifted = (20 * (torch.sin((x - dx) / 3) + torch.cos((y - dy) / 4)) for dx, dy in ((0, 0), (0.4, -0.3)))
    flow = refine_flow(torch.zeros(1, 2, 64, 64), reference[None, None], shifted[None, None])
    assert flow[0, :, 12:-12, 12:-12].mean((1, 2)).tolist() == pytest.approx([0.4, -0.3], abs=0.06)


def test_the_exported_steps_give_what_denoise_gives(monkeypatch):
    noisy, clean = record(5, (92, 122))
    np.save("in.npy", noisy)
    Path("in.json").write_text(json.dumps(found := rawvid.inspect(noisy, **CAMERA)))
    assert "model.backward.onnx" in rawvid.export("starter", "model.onnx")
    monkeypatch.setattr(sys, "argv", ["", "model.onnx", "in.npy", "in.json", "out.npy"])
    runpy.run_path(str(ROOT / "examples/run_onnx.py"), run_name="__main__")
    expected = rawvid.denoise(noisy, as_float=True, noise=(found["noise"]["a"], found["noise"]["b"]), **CAMERA)
    assert abs(gain(np.load("out.npy"), expected, clean)) < 0.3


def test_a_checkpoint_adapted_by_the_first_release_still_opens():
    frames = torch.rand(5, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    output = load(ROOT / "tests/fixtures/adapted-aligned-unet.ckpt")(frames[None]).detach()
    np.testing.assert_allclose(output, np.load(ROOT / "tests/fixtures/adapted-aligned-unet-output.npy"), atol=1e-4)


@pytest.mark.slow
def test_training_the_starter_weights_resumes(tmp_path):
    frames = (moving("photograph", "drift", 3, (128, 128), np.random.default_rng(0)) * 255).astype("u1")
    (tmp_path / "clips/one").mkdir(parents=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"clips/one/{number}.png"), frame.transpose(1, 2, 0))
    for name in scenes.WALLPAPERS:
        cv2.imwrite(str(tmp_path / f"{name}.jpg"), frames[0].transpose(1, 2, 0))
    paths = tmp_path / "clips", tmp_path, tmp_path / "out.ckpt", tmp_path / "resume.pt"
    weights = []
    for steps in (1, 1, 2):
        starter.train_starter(*paths, steps, animated=1, batch=2)
        weights.append(load(paths[2]).net.forward_step.head.weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[1], weights[2])
