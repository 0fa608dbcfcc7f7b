import re
from pathlib import Path

import pytest
import torch
from helpers import NEIGHBOR, trained

from rawvid import Objective, RawvidError
from rawvid.cli import main
from rawvid.plugins import Plugin, installed

PLUGIN = """
import torch
from rawvid import Needs, Objective

class Mine(Objective):
    needs = Needs({needs})

    def __init__(self, weight: float = 1.0):
        super().__init__()
        self.weight = weight

    def forward(self, net, batch):
        loss = self.weight * (net(batch.noisy) - batch.frame(1)).square().mean()
        return {returned}
"""


def write_plugin(needs="", returned="{'l2': loss}", header=""):
    Path("mine.py").write_text(header + PLUGIN.format(needs=needs, returned=returned))
    return ["mine.py:Mine"]


def test_a_plugin_trains_its_own_column_alone_and_again_when_edited(smoke, cache):
    def new_trainings(**overrides):
        before = trained(cache)
        results = smoke("exp2", only="supervised", **overrides)
        assert before.items() <= trained(cache).items()
        return len(trained(cache)) - len(before), list(results["methods"])

    new_trainings()
    Path("my_helper.py").write_text("SCALE = 1\n")
    header = "import my_helper\n"
    assert new_trainings(objectives=write_plugin(header=header)) == (1, ["supervised", "mine"])
    assert new_trainings(objectives=write_plugin(header=header))[0] == 0
    assert new_trainings(objectives=write_plugin(header=header, returned="{'l2': loss.sqrt()}"))[0] == 1
    sweep = new_trainings(objectives=["mine.py:Mine"], **{"mine.weight": [1, 0.5]})
    assert sweep == (1, ["supervised", "mine[weight=1]", "mine[weight=0.5]"])
    Path("my_helper.py").write_text("SCALE = 2\n")
    assert new_trainings(objectives=["mine.py:Mine"])[0] == 1


@pytest.mark.parametrize(
    ("plugin", "expected"),
    [
        ({"header": "import not_there"}, "cannot be imported: ModuleNotFoundError.*mine.py, line 1"),
        ({"header": "def ("}, "cannot be imported: SyntaxError"),
        ({"returned": "loss"}, "returned a tensor of shape.*Return named scalar tensors"),
        ({"returned": "{'l2': loss.detach()}"}, "no gradient reaches the network"),
        ({"returned": "{'l2': loss / 0}"}, "'l2' is not finite"),
        ({"returned": "{'l2': loss + typo}"}, "NameError.*mine.py, line 14"),
        ({"returned": "{'l2': batch.clean.sum()}"}, r"without declaring Needs\(clean=True\)"),
        ({"needs": "clean=True"}, "mine cannot train here.*outdoor/scene1/iso3200 has no clean frames"),
        ({"needs": "offsets=tuple(range(-20, 20))"}, "training needs 40"),
    ],
)
def test_a_faulty_plugin_is_refused_before_any_training(smoke, plugin, expected):
    with pytest.raises(RawvidError, match=expected):
        smoke("exp3", write_plugin(**plugin), cache="cache")
    assert not list(Path("cache").glob("train-*"))


def test_a_broken_entry_point_breaks_only_itself(tmp_path, monkeypatch, capsys):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rawvid.objectives]\nbroken = gone:Loss\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    try:
        assert main(["list"]) == 0
    finally:
        installed.cache_clear()
    assert re.search(r"broken +gone:Loss is broken.*\n +centre_blind +rawvid.losses", capsys.readouterr().out)


def test_the_example_keeps_the_bayer_pattern():
    pick = Plugin(NEIGHBOR, Objective, "objectives").type.forward.__globals__["pick"]
    picked = pick(torch.arange(64.0).view(1, 1, 8, 8), torch.tensor([[[0, 1], [2, 3]]]), 2)
    assert picked[0, 0].tolist() == [[0, 1, 6, 7], [8, 9, 14, 15], [48, 49, 54, 55], [56, 57, 62, 63]]
