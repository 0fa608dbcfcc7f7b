"""The tutorials as a reader follows them, the API reference, and the links between pages."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import tifffile
from helpers import ROOT

from rawvid.cli import main
from scripts.api_reference import PAGE, api_reference

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page):
    """Saves each block that has a title as that file, and runs each shell block."""
    blocks = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', (ROOT / "docs" / page).read_text(), re.M | re.S)
    for language, name, text in blocks:
        if name:
            Path(name).write_text(text)
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            assert (main(words) if program == "rawvid" else subprocess.call([program, *words])) == 0, words


@pytest.mark.slow
def test_from_a_new_loss_to_a_table(cache, monkeypatch):
    monkeypatch.setenv("RAWVID_CACHE", str(cache))
    follow("tutorial-loss.md")
    rows = json.loads(Path("huber-run/results.json").read_text())["rows"]
    assert len({row["psnr"] for row in rows if row["method"] == "ours"}) == 3
    assert "Huber (ours)" in Path("huber-run/table.tex").read_text()
    assert Path("huber-run/report.html").exists()


@pytest.mark.slow
def test_from_a_folder_of_frames_to_clean_footage():
    follow("tutorial-footage.md")

    def roughness(folder):
        frame = tifffile.imread(f"{folder}/frame5.tiff").astype(float)
        return abs(frame[2:] - frame[:-2]).mean()

    assert max(roughness("clean"), roughness("adapted")) < roughness("grainy") < 0.7 * roughness("clip")


def test_the_api_reference_is_that_of_the_docstrings():
    assert PAGE.read_text() == api_reference(), "run: python -m scripts.api_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, section in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], file
