import csv
import html
import re
import shutil
from pathlib import Path

import pytest
from helpers import finish
from hypothesis import given
from hypothesis import strategies as st

from rawvid.benchmark.report.escaping import csv_lines
from rawvid.files import slug

NAMES = ["a_b&<i>%", "=1+1", r"$\x{|}[bold]#~^", "_ünï ✓"]


@pytest.fixture
def awkward(smoke, copy_of):
    data = copy_of("pictures") / "pictures"
    for path in data.glob("*/camera.png"):
        path.rename(path.with_name(f"{NAMES[0]}.png"))
    methods = {name: {"objective": "cvf_sid"} for name in NAMES}
    return smoke("cvf-images", data=data, methods=methods, title=NAMES[0], figures=True)


def test_users_text_stays_text(awkward):
    page = Path("out/report.html").read_text()
    assert "<i>" not in page + Path("out/table.md").read_text()
    cells = {html.unescape(cell) for cell in re.findall(r"<td>(.*?)</td>", page)}
    assert cells >= {*NAMES, f"noisy/{NAMES[0]}"}
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    methods = [row["method"] for row in csv.DictReader(Path("out/table.csv").read_text().splitlines())]
    assert methods[-4:] == [NAMES[0], "'=1+1", *NAMES[2:]]
    table = Path("out/table.md").read_text().split("\n\n")[1].splitlines()
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_alone_and_as_input(awkward):
    Path("out/paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\typeout{AFTER}\end{document}"
    )
    for name in ("table", "paper"):
        log = finish(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], cwd="out").stdout
        assert Path(f"out/{name}.pdf").exists()
    assert "AFTER" in log


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8")))
def test_no_csv_cell_starts_a_formula_and_no_name_leaves_its_folder(text):
    ((cell, number),) = csv.reader([csv_lines([[text, -1.5]])])
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert number == "-1.5"
    assert re.fullmatch(r"[\w-]*", slug(text), re.ASCII)
