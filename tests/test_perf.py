import json
import sys
from pathlib import Path

import pytest
from helpers import ROOT, finish

from perf.bench import Bench, Figure
from rawvid import runtime


def test_the_benchmark_writes_its_four_ratios_and_says_what_they_rest_on():
    options = ["--smoke", "--rounds", 1, "--json", Path("perf.json").absolute()]
    finish(["env", "-u", "RAWVID_TEST_DATA", sys.executable, "-m", "perf", *options], cwd=ROOT)
    report = json.loads(Path("perf.json").read_text())
    assert min(report["train_step"], report["inference_fp32"]) > 0
    assert isinstance(report["time_to_psnr"], int | float)
    assert (report["inference_mixed"] is None) == (runtime.half_type("auto") is None)
    assert report["smoke"]
    assert report["sample_data"]


def test_sides_take_turns_and_give_medians(tmp_path):
    times = iter([1, 10, 9, 30, 2, 20])
    assert Bench(tmp_path, None, 3, 1, [], True).alternate(dict.fromkeys("ab", times.__next__)) == {"a": 2, "b": 20}


@pytest.mark.parametrize(("goal", "verdict"), [({"at_least": 3}, "MISSED"), ({"at_most": 3}, "met")])
def test_a_missed_goal_is_called_missed(goal, verdict):
    assert Figure("ratio", 2.99, "", **goal).verdict.startswith(verdict)
