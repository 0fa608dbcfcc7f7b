"""The examples, and every Python block of the docs."""

import ast
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import record, save
from helpers import ROOT, assert_same_weights, scores
from lightning.pytorch import Callback

import rawvid
from rawvid import Denoiser, interruption

EXAMPLES = ROOT / "examples"
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```py" in page.read_text()]


class StopOnce(Callback):
    """Sends SIGTERM in the middle of a fine-tuning, if a file asks for that."""

    def on_train_batch_start(self, trainer, model, batch, batch_idx):
        if trainer.max_steps == 12 and trainer.global_step == 6 and Path("stop").exists():
            Path("stop").unlink()
            signal.raise_signal(signal.SIGTERM)


def own_dataset():
    for split in ("train", "val", "test"):
        for kind, frames in zip(("noisy", "clean"), record(6, (40, 46)), strict=True):
            Path(f"pairs/{split}/cat/{kind}").mkdir(parents=True)
            for number, frame in enumerate(frames):
                np.save(f"pairs/{split}/cat/{kind}/{number}.npy", frame)
    return {"class": f"{EXAMPLES}/npy_pairs.py:NpyPairs", "root": "pairs", "cfa": "GRBG", "black": 64}


def test_the_examples_train_together_and_resume_exactly(smoke):
    methods = {
        "teacher": {"objective": f"{EXAMPLES}/mean_teacher.py:MeanTeacher"},
        "map": {"objective": "recorruption", "backbone": f"{EXAMPLES}/noise_map.py:NoiseMapNet"},
    }
    settings = {"methods": methods, "only": "teacher,map", "camera": own_dataset(), "callbacks": [StopOnce]}
    settings |= {"train.steps": 12, "backbone.width": 0.06, "subset.clips": 1}
    expected = smoke("exp2", **settings, out="whole", cache="whole-cache")
    assert expected["conditions"]["exp2"]["data"]["Paired arrays: noisy test frames"]["sequences"] == ["cat"]
    for method in methods:
        Path("stop").touch()
        with pytest.raises(interruption.Interrupted):
            smoke("exp2", **settings | {"only": method}, cache="cache")
        assert list(Path("cache").glob("train-*/resume.ckpt"))
    assert scores(smoke("exp2", **settings, cache="cache")) == scores(expected)
    assert_same_weights("out", "whole")
    model = Denoiser.load_from_checkpoint(
        "out/checkpoints/exp2-teacher-seed0.ckpt", plugins=[methods["teacher"]["objective"]]
    )
    student, teacher = (torch.cat([p.flatten() for p in x.parameters()]) for x in (model.net, model.objective.teacher))
    assert 0 < (student - teacher).norm() < 0.1 * student.norm()  # it began as the pretrained network, and lags


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.py")), ids=lambda path: path.name)
def test_an_example_is_short_and_imports_documented_names_only(path):
    manual = " ".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    imports = [
        node for node in ast.walk(ast.parse(path.read_text())) if "rawvid" in (getattr(node, "module", "") or "")
    ]
    assert {node.module for node in imports} <= {"rawvid"}
    names = [alias.name for node in imports for alias in node.names]
    assert [name for name in names if not re.search(rf"\b{name}\b", manual)] == []
    assert len(path.read_text().splitlines()) < (50 if imports else 70)  # one that runs without rawvid does more itself


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_blocks_of_a_page_run_in_turn(page, sample, cache, monkeypatch):
    Path("datasets").symlink_to(sample)
    save(record(2)[0], "clip")
    monkeypatch.setenv("RAWVID_CACHE", str(cache))
    monkeypatch.syspath_prepend(EXAMPLES)
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    for name, backbone in namespace.items():
        if isinstance(backbone, type) and issubclass(backbone, rawvid.Backbone) and backbone.__module__ == "__main__":
            assert backbone().clip(torch.rand(1, 3, 1, 33, 40)).shape == (1, 3, 1, 33, 40), name
    sys.modules.pop("neighbor2neighbor", None)
