"""Sweeps, grids and tuning."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import scores

from rawvid import RawvidError
from rawvid.benchmark.config.loading import load_experiment
from rawvid.benchmark.plan import Plan

SMALL = {"backbone.width": 0.06, "backbone.residual": True, "subset.clips": 1}


@pytest.fixture
def planned(sample, cache):
    def plan(experiment="exp2", **overrides):
        return Plan(load_experiment(experiment, "smoke", (), {"data": sample, "cache": cache, **overrides}))

    return plan


def trainings(plan):
    return {entry.cell.column.name: entry.cell.training for row in plan.rows for entry in row.entries}


def test_any_key_gives_a_column_for_each_value_and_each_gets_its_own(planned):
    swept = {"train.lr": [1e-4, 1e-3], "backbone.width": [0.06, 0.1], "methods.mf2f.budget": [1, 2]}
    found = trainings(planned(only="noisy,mf2f", **swept))
    assert len(found) == 1 + 8
    training = found["mf2f[budget=2,backbone.width=0.1,train.lr=0.0001]"]
    assert (training.schedule.lr, training.schedule.steps, training.recipe.backbone.given["width"]) == (1e-4, 6, 0.1)
    assert len({training.start.key for training in found.values() if training}) == 4
    alone = planned(only="mf2f", **{"train.lr": 1e-4, "backbone.width": 0.1, "methods.mf2f.budget": 2})
    assert trainings(alone)["mf2f"].key == training.key


def test_a_datasets_argument_gives_a_row_for_each_value(planned):
    plan = planned("exp1", only="noisy", **{"camera.noise.ratio": [100, 200], "subset.frames": [5]})
    assert [row.setting.label for row in plan.rows] == [
        f"Exp I [camera.noise.ratio={ratio},subset.frames=5]" for ratio in (100, 200)
    ]
    assert [row.setting.camera.reader.simulated_noise.build().ratio for row in plan.rows] == [100, 200]
    assert not any(row.setting.condition.published for row in plan.rows)
    assert len(planned(only="noisy", **{"camera.test_scenes": [8, 10]}).rows) == 1  # a list is what it takes
    with pytest.raises(RawvidError, match="over 200 combinations"):
        planned(**{"train.steps": list(range(1, 21)), "train.batch": list(range(1, 21))})


def test_the_users_rate_beats_a_tuned_one_and_a_swept_one_beats_the_methods_own(planned):
    def rates(**overrides):
        plan = planned(only="gold", **{"conditions.exp2.rates.gold": 5e-4} | overrides)
        return [training.schedule.lr for training in trainings(plan).values()]

    assert rates() == [5e-4]
    assert rates(**{"train.lr": 1e-3}) == [1e-3]
    assert rates(**{"train.lr": 1e-3, "methods.gold.lr": 2e-3}) == [2e-3]
    assert rates(**{"train.lr": [1e-4, 1e-3], "methods.gold.lr": 2e-3}) == [1e-4, 1e-3]


def test_a_grid_compares_each_method_within_its_backbone(smoke):
    backbones = [{"class": "udvd", "width": 0.06}, {"class": "plain_unet", "width": 4}]
    results = smoke("exp2", only="supervised,gold,blind_spot", backbone=backbones, **{"subset.clips": 1})
    assert {(c["method"], c["baseline"]) for c in results["comparisons"]} == {
        ("gold[backbone=udvd]", "supervised[backbone=udvd]"),
        ("blind_spot[backbone=udvd]", "supervised[backbone=udvd]"),
        ("gold[backbone=plain_unet]", "supervised[backbone=plain_unet]"),
    }
    assert all(row["val_psnr"] > 0 for row in results["rows"])
    assert "Validation PSNR" in Path("out/table.md").read_text()


def test_tuning_chooses_the_best_on_validation_whatever_the_test_data_says(smoke, copy_of):
    search = {"only": "gold", "train.lr": [1e-5, 3e-3, 1e-4], **SMALL}
    swept = smoke("exp2", **search, out="swept")["rows"]
    assert len({row["val_psnr"] for row in swept}) == 3
    best = max(swept, key=lambda row: row["val_psnr"])
    (tuned,) = smoke("exp2", **search, tune=True)["rows"]
    assert (tuned["method"], tuned["chosen"]) == ("gold", best["sweep"])
    assert (tuned["psnr"], tuned["val_psnr"]) == (best["psnr"], best["val_psnr"])
    assert torch.load(f"out/{tuned['checkpoint']}")["hyper_parameters"]["lr"] == best["sweep"]["train.lr"]
    assert "chosen by PSNR on the validation clips" in Path("out/table.md").read_text()
    data = copy_of("SIDD")
    for path in data.glob("SIDD/0181*/*GT_RAW/*.MAT"):
        with h5py.File(path, "r+") as file:
            file["x"][...] = np.zeros(file["x"].shape)
    again = smoke("exp2", **search, tune=True, roots={"sidd_static": data})
    assert again["rows"][0]["tried"] == tuned["tried"]
    assert scores(again)["exp2", "gold", 0][0] != tuned["psnr"]


def test_every_method_gets_the_same_search_and_no_choice_rests_on_a_test_scene(planned):
    cells = [
        entry.cell for entry in planned("table2", tune=True, rows="iso3200", only="supervised,mf2f").rows[0].entries
    ]
    searches = [[candidate.training.schedule.lr for candidate in cell.candidates] for cell in cells]
    assert searches[0] == searches[1] == sorted(set(searches[0]))
    assert len(searches[0]) == 4
    for cell in cells:  # CRVD validates on an indoor scene, which is tested too
        assert "held-out" in cell.choice.basis
        assert {score.prediction.inputs.key for (score,) in cell.choice.scores} == {
            cell.camera.store("train", "noisy").key
        }
    with pytest.raises(RawvidError, match="has only test data"):
        planned("cvf", tune=True, only="cvf_s")


@pytest.mark.parametrize(
    ("profile", "changes", "expected"),
    [
        ("quick", {}, {"exp1": (False, 4e-3), "exp2": (True, 8e-3)}),
        (
            "quick",
            {"backbone.residual": False, "train.pretrain_lr": 2e-3},
            {"exp1": (False, 2e-3), "exp2": (False, 2e-3)},
        ),
        ("paper", {}, {"exp1": (False, 1e-3), "exp2": (False, 1e-3)}),
    ],
)
def test_a_conditions_network_and_rate_yield_to_the_user_and_to_the_paper(sample, cache, profile, changes, expected):
    plan = Plan(
        load_experiment("table1", profile, overrides={"data": sample, "cache": cache, "only": "gold"} | changes)
    )
    starts = {row.setting.name: row.entries[0].cell.training.start for row in plan.rows}
    assert {name: (x.recipe.build().net.residual, x.schedule.lr) for name, x in starts.items()} == expected
