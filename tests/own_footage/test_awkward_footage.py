"""Footage that misleads the noise estimate, and what the commands then say."""

import re

import av
import cv2
import numpy as np
import pytest
import skimage.data
import torch
from footage import CAMERA, gain, record
from generated import as_kind, moving

import rawvid
from rawvid.cli import main
from rawvid.sensor.tracking import resample


def discs(frames, side=96):
    """(T, H, W) from 0 to 1."""
    return as_kind(moving("discs", "drift", frames, (side, side), np.random.default_rng(1)), "grey")[:, 0]


def shot(clean):
    return np.random.default_rng(0).poisson(clean).astype("f4")


@pytest.mark.parametrize("cell", [[[0, 1], [1, 0]], [[0.5, 1], [1, 0.3]], [[0, 1], [0, 1]]])
def test_a_fine_regular_pattern_in_a_single_frame_is_not_taken_for_noise(cell):
    clean = 500 + 300 * np.tile(cell, (1, 32, 32))
    noise = rawvid.inspect(shot(clean).astype("u2"), cfa="none")["noise"]
    assert (noise["a"] + noise["b"] / clean.mean()) < 1.5


def test_white_noise_that_falls_with_the_light_is_measured_and_can_be_given():
    light = 20 + 1000 * discs(3, side=160)
    clean, negative = 1200 - light, (1200 - shot(light)).astype("u2")
    noise = rawvid.inspect(negative, cfa="none")["noise"]
    assert (noise["a"], noise["b"]) == pytest.approx((-1, 1200), rel=0.2)
    assert gain(rawvid.denoise(negative, cfa="none", noise=(noise["a"], noise["b"])), negative, clean) > 3


def test_a_blank_frame_stays_blank_and_does_not_halve_the_measured_noise():
    noisy = (1000 * discs(3) + np.random.default_rng(0).normal(100, 20, (3, 96, 96))).astype("u2")
    noisy[1] = 0
    noise = rawvid.inspect(noisy, cfa="none")["noise"]
    assert noise["a"] * 500 + noise["b"] == pytest.approx(400, rel=0.15)
    assert not rawvid.denoise(noisy, cfa="none")[1].any()


def test_copies_of_one_frame_are_not_averaged_as_a_still_scene():
    clean = 200 * discs(1, side=48)
    copies = np.repeat(shot(clean), 16, 0)
    assert gain(rawvid.denoise(copies, cfa="none"), copies, clean) > 2


def test_noise_that_compression_hides_gets_advice_that_helps(capsys):
    photo = cv2.resize(skimage.data.astronaut(), (256, 256), interpolation=cv2.INTER_AREA)
    clean = np.stack([photo[20:132, 60 + t : 172 + t] for t in range(3)]).astype(float)
    noisy = (clean + np.random.default_rng(0).normal(0, 14, clean.shape)).clip(0, 255).astype("u1")
    noisy = np.stack([cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], -1) for x in noisy])
    np.save("in.npy", noisy)
    assert main(["inspect", "in.npy"]) == main(["denoise", "in.npy", "plain.npy"]) == 0
    inspected, told = (re.search(r"--noise (\S+)", text)[1] for text in capsys.readouterr())
    assert float(inspected[2:]) == pytest.approx(float(told[2:]), rel=0.2)
    assert main(["denoise", "in.npy", "told.npy", "--noise", told]) == 0
    assert gain(np.load("told.npy"), np.load("plain.npy"), clean) > 0.5


def test_only_footage_that_is_left_as_it_was_gets_a_note(capsys):
    rawvid.denoise(record(1)[0], **CAMERA)
    assert re.fullmatch(r"\[.*\] array.npy: 1 frame\(s\)\n", capsys.readouterr().err)
    rawvid.denoise(np.full((2, 32, 32), 100, "u2"), cfa="none")
    assert "too even to measure noise in" in capsys.readouterr().err


def test_a_colour_video_is_not_called_grey(capsys):
    with av.open("in.mp4", "w") as container:
        stream = container.add_stream("libx264", 24, width=32, height=32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(skimage.data.astronaut()[:32, :32].copy(), "rgb24")))
        container.mux(stream.encode())
    assert main(["inspect", "in.mp4"]) == 0
    assert "colour video" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [({"noise": (1e30, 1e30)}, "own units"), ({"adapt": True, "settings": {"train.lr": [1e-4, 1e-3]}}, "no list")],
)
def test_options_that_would_mislead_are_refused(options, message):
    with pytest.raises(rawvid.RawvidError, match=message):
        rawvid.denoise(record()[0], **CAMERA, **options)


def test_the_flow_of_a_diverged_network_does_not_crash_the_backward_pass():
    picture = torch.rand(1, 3, 16, 16, requires_grad=True)
    resample(picture, torch.full((1, 16, 16, 2), torch.nan)).sum().backward()
    assert picture.grad.isfinite().all()


def test_jpeg_pictures_are_named_as_the_cause():
    cv2.imwrite("0.JPG", skimage.data.camera())
    with pytest.raises(rawvid.RawvidError, match=r"JPEG.*PNG"):
        rawvid.inspect(".")


@pytest.mark.parametrize("no_data", [np.finfo("f4").min, np.float32(9.96921e36), np.finfo("f8").max])
def test_a_no_data_border_is_kept_and_spoils_nothing(no_data):
    frames = np.random.default_rng(0).normal(0.5, 0.05, (2, 48, 48)).astype(no_data.dtype)
    frames[:, :10] = np.nan
    expected = rawvid.denoise(frames, cfa="none")
    frames[:, :10] = expected[:, :10] = no_data
    np.testing.assert_array_equal(rawvid.denoise(frames, cfa="none"), expected)
    assert expected[:, 10:].std() < 0.025


@pytest.mark.parametrize("no_data", [np.nan, np.finfo("f4").min, np.finfo("f4").max])
def test_a_no_data_border_leaves_the_preview_as_bright_as_it_was(no_data):
    frames = np.random.default_rng(0).normal(0.2, 0.02, (2, 48, 48)).astype("f4")
    np.save("whole.npy", frames)
    frames[:, :10] = no_data
    np.save("gaps.npy", frames)
    whole, gaps = (
        cv2.imread(rawvid.denoise(f"{name}.npy", name, preview=True, cfa="none")["preview"])[16:].mean()
        for name in ("whole", "gaps")
    )
    assert gaps == pytest.approx(whole, abs=5)


def test_the_advice_for_blotchy_noise_removes_it():
    blotches = np.stack([cv2.GaussianBlur(x, (0, 0), 2) for x in np.random.default_rng(0).normal(size=(4, 96, 96))])
    clean = discs(4) * 200 + 500
    noisy = (clean + 30 * blotches / blotches.std()).astype("u2")
    advice = rawvid.inspect(noisy, cfa="none")["noise"]["advice"]
    noise = [float(figure) for figure in advice.split("blotchy, from --noise ")[1].split(",")]
    assert gain(rawvid.denoise(noisy, cfa="none", noise=noise), noisy, clean) > 2
