"""Training and judging without ground truth."""

from pathlib import Path

import numpy as np
import pytest
import torch
from footage import CAMERA, FLAGS, gain, read, record, save, scene
from helpers import read_results

import rawvid
from rawvid.cli import main
from rawvid.datamodules.folder import Folder
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.models.checkpoints import STARTER, read_checkpoint
from rawvid.models.tensor_files import write_tensors
from rawvid.sensor.align import align

BRIEFLY = {"train.steps": 30, "train.crop": 32, "train.batch": 2, "launch.precision": "32"}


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


def test_adapting_mends_weights_that_do_not_suit_the_footage():
    noisy, clean = record(9, (160, 128))
    content = read_checkpoint(STARTER)
    for step in ("backward", "forward"):
        content["state_dict"][f"net.{step}_step.head.weight"] *= 0.3
    write_tensors(Path("weak.ckpt"), content)
    plain = rawvid.denoise(save(noisy), "plain", "weak.ckpt", **CAMERA)
    adapted = rawvid.denoise("in", "adapted", "weak.ckpt", adapt=True, settings=BRIEFLY | {"train.lr": 1e-3}, **CAMERA)
    outcome = adapted["adaptation"]
    assert (outcome["objective"], outcome["adapted"]) == ("recorruption", True)
    assert f"± {outcome['uncertainty']:.3f} by Stein's estimate for white noise" in outcome["note"]
    assert gain(read(adapted["files"]), read(plain["files"]), clean) > 0.3
    again = rawvid.denoise("in", "again", adapted["checkpoint"], **CAMERA)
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
    if kind == "rgb":  # four steps leave a network far below the noisy input, which the safeguards hide
        assert main([*words, "--only", "noisy,blind_spot", "--protocol", "held_out"]) == 0
        assert read_results("out")["rows"][1]["held_out_psnr"] < results["rows"][1]["held_out_psnr"] - 1


def test_denoising_in_mixed_precision_differs_only_by_rounding():
    noisy, clean = record(5)
    exact, mixed = (
        read(rawvid.denoise(save(noisy), precision, precision=precision, as_float=True, **CAMERA)["files"])
        for precision in ("32", "bf16-mixed")
    )
    assert abs(gain(mixed, exact, clean)) < 0.02
    assert (mixed != exact).any()
