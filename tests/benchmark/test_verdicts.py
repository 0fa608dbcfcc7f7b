import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from rawvid.benchmark.report.statistics import compare, paired_interval

TRIALS = 3000


@given(st.lists(st.floats(-5, 5).map(lambda x: round(x, 3)), min_size=3, max_size=9, unique=True))
def test_when_only_one_factor_varies_the_interval_is_students(values):
    expected = tuple(scipy.stats.ttest_1samp(values, 0).confidence_interval())
    differences = np.tile(values, (3, 1))
    assert paired_interval(differences) == pytest.approx(expected, abs=1e-6)
    assert paired_interval(differences.T) == pytest.approx(expected, abs=1e-6)


def share_told_apart(trials, scenes=None):
    return np.mean([compare(trial, scenes)["verdict"] != "no clear difference" for trial in trials])


@pytest.mark.parametrize("scenes", [3, 6, 30])
@pytest.mark.parametrize(("by_seed", "by_scene"), [(1, 0.3), (1, 1), (1, 3)])
def test_equal_methods_get_at_most_five_false_verdicts_in_a_hundred(scenes, by_seed, by_scene):
    normal = np.random.default_rng(0).normal
    trials = normal(0, by_seed, (TRIALS, 3, 1)) + normal(0, by_scene, (TRIALS, 1, scenes))
    assert share_told_apart(trials + normal(0, 0.3, trials.shape)) <= 0.05


def test_crops_of_one_photograph_count_once():
    normal = np.random.default_rng(0).normal
    trials = normal(0, 1, (TRIALS, 1, 3)).repeat(4, 2) + normal(0, 0.3, (TRIALS, 3, 1))
    assert share_told_apart(trials, "aaaabbbbcccc") <= 0.05 < share_told_apart(trials)


def test_a_verdict_from_under_three_scenes_holds_for_those_alone():
    wobble = np.array([[-0.1], [0], [0.1]])
    assert compare(wobble + np.array([1, 5]))["verdict"] == "better on these two scenes"
    assert compare(wobble - np.array([1, 2, 3]), "aaa")["verdict"] == "worse on this scene"
    assert compare(wobble + np.array([-1, 5]))["verdict"] == "no clear difference"
    assert [compare(wobble + sign * np.array([4, 5, 6]))["verdict"] for sign in (1, -1)] == ["better", "worse"]
    assert compare(wobble[:2] + np.array([4, 5, 6]))["verdict"] == "too few seeds (2) to say"


def test_a_run_counts_the_instances_of_one_scene_once(smoke):
    conditions = {"exp2": {"camera": {"test_scenes": [1]}}}
    results = smoke("exp2", only="gold,supervised", conditions=conditions)
    assert (len(results["rows"][0]["sequences"]), results["comparisons"][0]["scenes"]) == (2, 1)
