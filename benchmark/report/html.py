"""report.html: one file that needs nothing beside it."""

import base64
import json
from importlib.resources import files
from pathlib import Path

import jinja2

from rawvid.benchmark.report.tables import Results, all_tables, sequence_tables


def as_html(results: Results, figures: dict[Path, str]) -> str:
    """`figures` has each PNG's caption."""
    source = (files("rawvid.benchmark.report") / "report.html.jinja").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        results=results,
        tables=all_tables(results),
        sequences=sequence_tables(results),
        figures=[(caption, base64.b64encode(path.read_bytes()).decode()) for path, caption in figures.items()],
        config=json.dumps(results["config"], indent=1, ensure_ascii=False),
    )
