"""Tables for the terminal, Markdown, LaTeX and CSV."""

import rich.box
import rich.table
from rich.console import Console

from rawvid.benchmark.report.escaping import csv_lines, latex_text, markdown_text
from rawvid.benchmark.report.tables import Results, Table, grouped, headings, mean_and_spread, protocol_notes

_COSTS = ("parameters", "flops_per_frame", "frames_per_second", "steps", "train_seconds")
_LOG_WIDTH = 200


def show(table: Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _LOG_WIDTH
    drawn = rich.table.Table(
        *(rich.table.Column(name, overflow="fold") for name in table.header), box=rich.box.SIMPLE_HEAD
    )
    for row in table.rows:
        drawn.add_row(*row)
    console.print(f"\n{table.title}", style="bold")
    console.print(drawn)
    console.print("\n".join(table.notes), soft_wrap=True)


def as_markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in (table.header, *table.rows))
    grid = "\n".join([header, "|---" * len(table.header) + "|", *rows])
    return "\n\n".join([f"## {markdown_text(table.title)}", grid, *map(markdown_text, table.notes)]) + "\n"


def as_latex(table: Table) -> str:
    """It needs no package, and works both through \\input and on its own."""
    count = len(table.header)
    header, *rows = (
        " & ".join(rf"\centering\hspace{{0pt}}{latex_text(cell)}" for cell in row) + r" \tabularnewline"
        for row in (table.header, *table.rows)
    )
    lines = [
        r"\expandafter\ifx\csname @nodocument\endcsname\relax\def\rawvidend{}\else",
        r"\documentclass{article}\textwidth=18cm\oddsidemargin=-1cm\begin{document}\def\rawvidend{\end{document}}\fi",
        r"\begin{table*}\centering\scriptsize\setlength{\tabcolsep}{2pt}",
        rf"\begin{{tabular}}{{*{{{count}}}{{p{{\dimexpr\linewidth/{count}-5pt\relax}}}}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        rf"\caption{{{latex_text(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\end{table*}",
        r"\rawvidend",
    ]
    return "\n".join(lines) + "\n"


def as_csv(results: Results) -> str:
    """One line for each condition and method, with numbers as numbers."""
    source = results["notice"] or "measured"
    header = [
        "condition",
        "method",
        "source",
        "seeds",
        *(key + end for key in headings(results) for end in ("", "_sd")),
        *_COSTS,
        "protocol",
    ]
    lines: list[list[object]] = [[*header]]
    for (condition, method), seeds in grouped(results).items():
        metrics = (value for key in headings(results) for value in mean_and_spread(seeds, key))
        costs, notes = (
            (mean_and_spread(seeds, key)[0] for key in _COSTS),
            protocol_notes(results["conditions"][condition]),
        )
        lines.append([condition, method, source, len(seeds), *metrics, *costs, " ".join(notes)])
        if published := results["conditions"][condition]["published"].get(method):
            line = [condition, method, "published", None, published[0], None, published[1]]
            lines.append(line + [None] * (len(header) - len(line)))
    return csv_lines(lines)
