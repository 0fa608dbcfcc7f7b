import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import torch
from helpers import assert_same_weights, read_results, scores, trained, weights
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import rawvid
from rawvid.benchmark.config.loading import built_in
from rawvid.benchmark.evaluate import evaluate
from rawvid.cli import main
from rawvid.datamodules.sidd_static import SIDDStatic

RAW_METHODS = ["noisy", "temporal_mean", "gold", "noise_ablation", "supervised", "supervised_blind", "mf2f"]
OTHER_EXPERIMENTS = sorted(built_in("experiments").keys() - {"exp1", "exp2", "exp3", "table1", "own", "frontier"})


@pytest.mark.parametrize("name", [*OTHER_EXPERIMENTS, pytest.param("frontier", marks=pytest.mark.slow)])
def test_each_experiment_runs(smoke, sample, name):
    changes = {
        "cvf-images": {"data": sample / "pictures"},
        "table2": {"rows": "iso12800"},
        "frontier": {"rows": "exp1"},
        "gaussian": {"rows": "sigma30"},
        "gaussian-single": {"only": "recorruption,adapted"},
        "crvd": {"rows": "iso1600", "only": "recorruption"},
    }
    results = smoke(name, **changes.get(name, {}), **{"subset.clips": 1}, figures=name in ("table2", "cvf"))
    assert results == read_results("out")
    assert (results["format_version"], results["experiment"], results["sample_data"]) == (1, name, True)
    assert any(row["steps"] and np.isfinite(row["psnr"]) for row in results["rows"])
    for output in ("table.md", "table.tex", "table.csv", "report.html"):
        assert "sample data: not comparable with the paper" in Path("out", output).read_text()


@pytest.mark.slow
def test_table1_after_its_parts_trains_nothing(smoke, cache):
    smoke = partial(smoke, **{"subset.clips": 1})
    first, second = smoke("exp1"), smoke("exp2")
    assert [row["method"] for row in second["rows"]] == [*RAW_METHODS, "blind_spot", "cvf_sid"]
    assert "noise_ablation" not in first["methods"]
    before = trained(cache)
    assert scores(smoke("table1", figures=True)) == scores(first) | scores(second)
    assert trained(cache) == before
    table = Path("out/table.md").read_text()
    assert all(text in table for text in ("| 50.03 / 0.9913 |", "| published (1) |", "| N/A |", "CVF-SID †"))
    figures = {path.stem for path in Path("out/figures").glob("exp2-*.pdf")}
    assert figures >= {"exp2-noise", "exp2-validation", "exp2-losses", "exp2-crops-test-0", "exp2-decomposition-8"}


@pytest.mark.slow
def test_without_data_the_sample_is_made_and_a_dry_run_trains_nothing(capsys):
    assert rawvid.run("exp2", "smoke", dry_run=True, only="mf2f") == {}
    assert "Disk needed" in capsys.readouterr().out
    assert [path.name.split("-")[0] for path in Path("runs/cache").glob("*-*")] == ["sample", "sample"]
    assert rawvid.run("exp2", "smoke", only="noisy")["sample_data"]
    rawvid.run("exp2", "smoke", dry_run=True, only="noisy,gold")
    lines = capsys.readouterr().out.splitlines()
    assert any("Noisy input: score" in line and "cached" in line for line in lines)
    assert any("Gold standard: score" in line and "to run" in line for line in lines)


def test_self_supervision_never_touches_ground_truth(smoke, copy_of, sample):
    data, only = copy_of("SIDD"), "mf2f,blind_spot,cvf_sid"
    for path in data.glob("SIDD/*_00[1-6]_GP*/*GT_RAW/*.MAT"):
        with h5py.File(path, "r+") as file:
            file["x"][...] = np.nan
    smoke("exp2", only=only, out="sound")
    smoke("exp2", only=only, roots={"sidd_static": data})
    assert_same_weights("out", "sound")
    with pytest.raises(rawvid.RawvidError, match=r"GT_RAW_005\.MAT: holds NaN"):
        smoke("exp2", only="gold", roots={"sidd_static": data})


def test_training_helps(smoke):
    results = smoke("exp1", only="noisy,supervised", train={"pretrain_steps": 80})
    noisy, supervised = results["rows"]
    assert supervised["psnr"] > noisy["psnr"] + 3
    assert supervised["temporal_psnr"] > noisy["temporal_psnr"]
    assert (supervised["parameters"], supervised["frames"]) == (133_476, 15)


def test_seeds_give_a_spread_and_an_interval_but_two_name_no_winner(smoke):
    results = smoke("exp2", only="gold,supervised", seeds="0,1")
    assert not torch.equal(*(weights("out")[f"exp2-gold-seed{seed}"] for seed in (0, 1)))
    (comparison,) = results["comparisons"]
    psnr = {key[1:]: value[0] for key, value in scores(results).items()}
    expected = np.mean([psnr["gold", seed] - psnr["supervised", seed] for seed in (0, 1)])
    assert comparison["interval"][0] < comparison["psnr_difference"] == pytest.approx(expected)
    assert comparison["verdict"] == "too few seeds (2) to say"
    assert "±" in Path("out/table.md").read_text()


@pytest.mark.parametrize(("experiment", "method"), [("exp2", "blind_spot"), ("cvf", "cvf_s2")])
def test_evaluating_a_checkpoint_repeats_its_score(smoke, sample, cache, experiment, method):
    (row, *_) = smoke(experiment, only=method)["rows"]
    again = evaluate([f"out/{row['checkpoint']}"], data=sample, cache=cache, profile="smoke")["rows"][1]
    assert (again["psnr"], again["ssim"]) == pytest.approx((row["psnr"], row["ssim"]), abs=1e-6)


def test_submissions_are_written_only_for_whole_test_sets(smoke, capsys):
    smoke("cvf", only="cvf_s", rows="sidd_benchmark,dnd")
    assert "cut to a subset" in capsys.readouterr().err
    assert not Path("out/denoised").exists()
    smoke("cvf", only="cvf_s", rows="sidd_benchmark,dnd", subset=None)
    assert {path.name for path in Path("out/denoised").glob("*/*")} >= {"SubmitSrgb.csv", "0001.mat", "0004.mat"}


def test_another_programs_output_is_scored_as_rvidenet_does(sample, cache, capsys):
    expected = []
    for scene in range(7, 12):
        (folder := Path(f"theirs/scene{scene}/ISO6400")).mkdir(parents=True)
        for frame in range(1, 8):
            stem = f"scene{scene}/ISO6400/frame{frame}"
            truth = tifffile.imread(sample / f"CRVD/indoor_raw_gt/{stem}_clean_and_slightly_denoised.tiff")
            output = (truth + tifffile.imread(sample / f"CRVD/indoor_raw_noisy/{stem}_noisy0.tiff")) / 2
            tifffile.imwrite(folder / f"denoised_frame{frame}.tiff", output)
            x, y = ((z.astype(float) - 240) / 3855 for z in (np.uint16(output.clip(240, 4095)), truth))
            planes = [(x[a::2, b::2], y[a::2, b::2]) for a in (0, 1) for b in (0, 1)]
            ssim = np.mean([structural_similarity(*pair, data_range=1) for pair in planes])
            expected.append((peak_signal_noise_ratio(y, x, data_range=1), ssim))
    command = ["evaluate", "theirs", "--protocol", "rvidenet", "--data", str(sample), "--cache", str(cache)]
    assert main(command) == 0
    row = read_results("runs/evaluate/theirs")["rows"][1]
    assert (row["condition"], row["frames"]) == ("iso6400", 35)
    assert (row["psnr"], row["ssim"]) == pytest.approx(np.mean(expected, 0), abs=1e-3)
    shutil.rmtree("theirs/scene9")
    assert main(command) == 1
    assert "sequence scene9/ISO6400 needs 7 frames" in capsys.readouterr().err


def test_real_frames_serve_as_pretraining_data(smoke, real_data):
    real = smoke("exp2", only="supervised", roots={"reds": real_data / "reds"})
    assert real["conditions"]["exp2"]["data"]["REDS: clean train frames"]["sequences"] == ["train/000", "train/020"]
    assert scores(real) != scores(smoke("exp2", only="supervised"))


def test_crvds_calibration_stands_beside_the_published_one_in_its_units(smoke):
    condition = smoke("exp3", only="supervised", rows="iso3200")["conditions"]["iso3200"]
    ours, fit = condition["calibration"]["ours"], condition["noise"]
    assert ours["a"] * 1011 + ours["b"] == pytest.approx((fit["a"] * 0.2 + fit["b"]) * 3855**2)
    assert 200 < ours["percentiles"][0] < ours["percentiles"][1] < 4095
    assert "ISO 3200 (RVDD, Dewil et al., 2023) | 8.00 | -2044 | 266 | 3610" in Path("out/table.md").read_text()


def test_the_delivered_protocol_scores_what_denoise_writes(sample, cache):
    settings = {"data": sample, "cache": cache, "subset.clips": 1, "figures": False}
    row = rawvid.evaluate("starter", "exp2", "smoke", protocol="delivered", **settings)["rows"][1]
    clip = SIDDStatic(sample).found["test"][0]
    noisy = np.concatenate([clip.noisy.decode(index) for index in range(5)])
    output = rawvid.denoise(noisy, cfa="BGGR", black=0, white=1, precision="32").clip(0, 1)
    expected = np.mean([peak_signal_noise_ratio(clip.clean.decode(0)[0], x, data_range=1) for x in output])
    assert row["psnr"] == pytest.approx(expected, abs=0.01)
