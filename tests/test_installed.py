"""The wheel, installed outside the checkout, driven by the plugin guide's own commands."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, finish, read_results, trained

from rawvid.benchmark.config import schema as config

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    junk = shutil.ignore_patterns(".*", "runs", "build", "dist", "tests", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=junk)
    finish([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "source"])
    finish([*PIP, "--target", folder / "site", *folder.glob("*.whl"), folder / "source/examples/backbone"])
    return folder / "site"


def test_the_wheel_holds_one_package_with_its_data(site):
    (wheel,) = site.parent.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"rawvid"}
    assert {"rawvid/py.typed", "rawvid/configs/experiments/exp2.yaml", "rawvid/benchmark/report/report.html.jinja"} <= {
        *names
    }


@pytest.mark.slow
def test_the_plugin_guide_works_beside_a_users_own_models_package(site):
    Path("models").mkdir()
    Path("models/__init__.py").write_text("MINE = True\n")
    example = (ROOT / "examples/neighbor2neighbor.py").read_text()
    proof = f"import models, rawvid\nassert models.MINE and rawvid.__file__.startswith({str(site)!r})\n"
    Path("neighbor2neighbor.py").write_text(example + proof)
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": f"{site}/bin:{os.environ['PATH']}"}
    guide = (ROOT / "docs/plugins.md").read_text()
    blocks = re.findall(r"^```(sh|yaml)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    for language, text in blocks:
        if language == "yaml":
            Path(text.split()[1]).write_text(text)
        else:
            finish(["sh", "-ec", text], env=environment)
    assert list(read_results("runs/exp2/smoke")["methods"])[-1] == "neighbor2neighbor[gamma=2]"
    mine = read_results("runs/mine/smoke")
    assert mine["config"]["backbone"]["class"] == "residual_stack"
    assert [row["method"] for row in mine["rows"]] == ["supervised", "n2n"]
    assert len(trained("runs/cache")) == 4 + 3


def test_the_manual_names_every_key():
    page = (ROOT / "docs/configuration.md").read_text() + (ROOT / "docs/reports.md").read_text()
    sections = [section for section in config.Section.__subclasses__() if "own_footage" not in section.__module__]
    keys = {key for section in sections for key in section.model_fields}
    assert keys - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page)))) == set()
