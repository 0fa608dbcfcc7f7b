import json
import sys
from pathlib import Path

import pytest
from helpers import ROOT, finish

from perf import gpu_check
from perf.bench import Bench


@pytest.mark.slow
def test_the_benchmark_times_training_to_a_psnr_and_says_what_that_rests_on():
    options = ["--smoke", "--rounds", 1, "--only", "convergence", "--json", Path("perf.json").absolute()]
    finish(["env", "-u", "RAWVID_TEST_DATA", sys.executable, "-m", "perf", *options], cwd=ROOT)
    report = json.loads(Path("perf.json").read_text())
    assert isinstance(report["time_to_psnr"], int | float)
    assert report["smoke"]
    assert report["sample_data"]


def test_sides_take_turns_and_give_medians(tmp_path):
    times = iter([1, 10, 9, 30, 2, 20])
    assert Bench(tmp_path, None, 3, 1, [], True).alternate(dict.fromkeys("ab", times.__next__)) == {"a": 2, "b": 20}


@pytest.mark.slow
def test_the_gpu_check_is_a_smoke_test_on_a_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    done = finish([sys.executable, "-m", "perf.gpu_check", "--out", Path("check.json").absolute()], cwd=ROOT)
    report = json.loads(Path("check.json").read_text())
    assert report["smoke"]
    assert "mean nothing" in done.stdout
    keys = ("train_step", "train_step_small", "inference_fp32", "fps_denoise", "table1_hours")
    assert min(report[key] for key in keys) > 0
    assert (
        (report["inference_mixed"] is None) == (report["mixed_training_psnr"] is None) == (report["precision"] == "32")
    )


@pytest.mark.parametrize(("seconds", "outcome"), [(100, "failed"), (0, "out of time")])
def test_a_part_of_the_gpu_check_that_fails_or_hangs_is_recorded(seconds, outcome, tmp_path):
    part = gpu_check._run(["perf", "--only", "nothing"], seconds, tmp_path / "log")
    assert part["outcome"] == outcome
    assert ("invalid choice" in part["output"]) == (outcome == "failed")
