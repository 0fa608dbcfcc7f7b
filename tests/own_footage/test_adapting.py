"""Training and judging without ground truth."""

from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import torch
from footage import CAMERA, FLAGS, gain, read, record, save, scene
from helpers import denoised, read_results
from hypothesis import assume, given
from hypothesis import strategies as st

import rawvid
from rawvid import Backbone, Objective
from rawvid.benchmark.stages.held_out import HeldOutScore, window_without
from rawvid.cli import main
from rawvid.datamodules.folder import Folder
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.datamodules.pipeline.store import FrameStore, write_clip
from rawvid.models.baselines import Identity
from rawvid.models.checkpoints import STARTER, load
from rawvid.models.module import Denoiser
from rawvid.sensor.align import align
from rawvid.sensor.description import Sensor
from rawvid.sensor.metrics import psnr

BRIEFLY = {"train.steps": 40, "train.crop": 32, "launch.precision": "32"}


@given(st.integers(2, 12), st.integers(1, 11), st.integers(0, 3))
def test_the_held_out_frame_never_enters_the_window(length, centre, reach):
    assume(centre < length)
    window = window_without(centre - 1, centre, length, reach)
    assert (len(window), window[reach]) == (2 * reach + 1, centre)
    assert set(window) <= set(range(length)) - {centre - 1}
    assert len(set(window)) == min(len(window), length - 1)


class Partly(Backbone):
    window = 5

    def __init__(self, share):
        super().__init__()
        self.net, self.share = load(STARTER).net, share

    def forward(self, frames):
        return torch.lerp(frames[:, 2], self.net(frames), self.share)


@pytest.mark.parametrize("row_noise", [0, 10])
def test_the_held_out_score_ranks_as_true_psnr_does(tmp_path, row_noise):
    noisy, clean = record(8, (128, 192), "RGGB")
    noisy = noisy + np.random.default_rng(1).normal(0, row_noise, (8, 128, 1))
    sensor = Sensor("RGGB", 64, 1023)
    write_clip(tmp_path, 0, "clip", sensor, enumerate(noisy[:, None]))
    store, truth = FrameStore(tmp_path, 1), torch.from_numpy(sensor.normalise(clean[2:-2, None]))
    models = [Denoiser(net, Objective()) for net in (Identity(), Partly(0.3), Partly(0.6), Partly(1), Partly(3))]
    true = [psnr(denoised(m, store.read(0, range(8)), "RGGB")[2:-2], truth).mean() for m in models]
    score = HeldOutScore(store)
    assert (score.curve is None) == bool(row_noise)
    assert scipy.stats.kendalltau(true, [score(model, 0) for model in models])[0] == pytest.approx(1)


@pytest.mark.parametrize("cfa", ["GRBG", None])
def test_alignment_undoes_an_odd_pan(cfa):
    frames = torch.from_numpy(record(5, (96, 128))[1] / 1023 if cfa else scene(5, (96, 128))[..., 1]).float()[:, None]
    aligned = align(frames, cfa)
    before, after = ((x - frames[2])[..., 12:-12, 12:-12].square().mean() for x in (frames, aligned))
    assert after < before / 20
    torch.testing.assert_close(aligned[2], frames[2], rtol=0, atol=0)


def test_the_splits_share_no_row_and_keep_the_pattern(storage):
    frames = np.broadcast_to(np.arange(101, dtype=np.uint16)[:, None] + 100, (2, 101, 40))
    folder = PreparedFootage(Folder(save(frames), **CAMERA), storage)
    rows = {split: [clip.noisy.decode(0)[0, :, 0] - 100 for clip in folder.clips(split)] for split in ("train", "test")}
    assert sorted(np.concatenate(rows["train"] + rows["test"])) == list(range(100))
    assert not any(band[0] % 2 for band in rows["train"] + rows["test"])


def test_adapting_learns_noise_that_the_starter_weights_never_saw():
    clean = scene(9, (160, 128))[..., 1] * 200
    noisy = clean + scipy.ndimage.uniform_filter(np.random.default_rng(0).normal(0, 40, clean.shape), (1, 3, 3))
    camera = {"cfa": "none", "black": 0, "white": 255}
    plain = rawvid.denoise(save(noisy.astype(np.float32)), "plain", **camera)
    adapted = rawvid.denoise("in", "adapted", adapt=True, settings=BRIEFLY | {"train.lr": 1e-3}, **camera)
    assert (adapted["adaptation"]["objective"], adapted["adaptation"]["adapted"]) == ("mf2f", True)
    assert gain(read(adapted["files"]), read(plain["files"]), clean) > 1
    again = rawvid.denoise("in", "again", adapted["checkpoint"], **camera)
    np.testing.assert_array_equal(read(again["files"]), read(adapted["files"]))


@pytest.mark.parametrize(("frames", "note"), [(9, "stay as they were"), (2, "Not adapted")])
def test_the_starter_weights_stay_if_adapting_harms_or_cannot_run(frames, note):
    plain = rawvid.denoise(save(record(frames, (112, 112))[0]), "plain", **CAMERA)
    done = rawvid.denoise("in", "out", adapt=True, settings=BRIEFLY | {"train.steps": 3, "train.lr": 0.1}, **CAMERA)
    assert note in done["adaptation"]["note"]
    np.testing.assert_array_equal(read(done["files"]), read(plain["files"]))


@pytest.mark.parametrize("kind", ["bayer", "rgb"])
def test_the_comparison_runs_on_own_footage_and_ranks_it(kind, cache, capsys):
    rgb = (scene(9, (100, 64)) * 200 + np.random.default_rng(0).normal(25, 6, (9, 100, 64, 3))).astype(np.uint8)
    save(record(9, (100, 64))[0] if kind == "bayer" else rgb)
    words = ["run", "own", "--data", "in", "--profile", "smoke", "--cache", str(cache), "--out", "out"]
    assert main([*words, *(FLAGS if kind == "bayer" else ["--only", "noisy,blind_spot"])]) == 0
    results = read_results("out")
    assert all(row["psnr"] is None and row["held_out_psnr"] > 0 for row in results["rows"])
    best = max(results["rows"], key=lambda row: row["held_out_psnr"])
    assert f"| Own footage | 1 | {best['label']} |" in Path("out/table.md").read_text()
    assert "real footage, after pretraining on sample data" in capsys.readouterr().out


def test_denoising_in_mixed_precision_differs_only_by_rounding():
    noisy, clean = record(5)
    exact, mixed = (
        read(rawvid.denoise(save(noisy), precision, precision=precision, as_float=True, **CAMERA)["files"])
        for precision in ("32", "bf16-mixed")
    )
    assert 0 < np.abs(mixed - exact).mean() < 0.05 * np.abs(exact - clean).mean()
