"""Results as tables of plain text, whatever the output format."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any

from rawvid.benchmark.config.sweeps import suffix
from rawvid.benchmark.report.statistics import FEWEST_TO_JUDGE

Results = dict[str, Any]
Seeds = list[dict[str, Any]]
"""The rows of one method under one condition."""

_DIGITS = {"psnr": 2, "ssim": 4, "ssim_matlab": 4, "temporal_psnr": 2, "held_out_psnr": 3, "val_psnr": 2}
HEADINGS = {"psnr": "PSNR", "ssim": "SSIM", "ssim_matlab": "MATLAB SSIM", "temporal_psnr": "Temporal PSNR"}
HEADINGS |= {"held_out_psnr": "Held-out PSNR", "val_psnr": "Validation PSNR"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def transposed(self) -> "Table":
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return replace(self, header=header, rows=rows)


def grouped(results: Results) -> dict[tuple[str, str], Seeds]:
    groups = defaultdict(list)
    for row in results["rows"]:
        groups[row["condition"], row["method"]].append(row)
    return dict(groups)


def mean_and_spread(seeds: Seeds, key: str) -> tuple[float | None, float | None]:
    values = [row[key] for row in seeds if row.get(key) is not None]
    return fmean(values) if values else None, stdev(values) if len(values) > 1 else None


def origin(results: Results) -> str:
    if results["tested_on_sample"] or results.get("tested_on_clips"):
        return "sample data" if results["tested_on_sample"] else "clips"
    departs = any(condition.get("departures") for condition in results["conditions"].values())
    return "measured, off protocol" if departs else "measured"


def protocol_notes(condition: dict[str, Any]) -> list[str]:
    """What keeps a condition's figures from being the paper's experiment."""
    kinds = {
        "departures": "departs from the paper's protocol",
        "assumptions": "rests on our guesses, where the paper is silent",
    }
    return [
        f"{condition['label']} {text}: {'; '.join(condition[key])}."
        for key, text in kinds.items()
        if condition.get(key)
    ]


def added_metrics(results: Results) -> list[str]:
    return list(results["config"].get("metrics", ()))


def headings(results: Results) -> dict[str, str]:
    """Of every metric that a row can hold."""
    return HEADINGS | {name: name for name in added_metrics(results)}


def _figure(seeds: Seeds, key: str, digits: int | None = None, unit: float = 1) -> str:
    mean, spread = mean_and_spread(seeds, key)
    if mean is None:
        return ""
    # An added metric can be of any size, and gets four digits.
    usual = _DIGITS.get(key, max(0, 3 - math.floor(math.log10(abs(mean) or 1))))
    places = usual if digits is None else digits
    return f"{mean / unit:,.{places}f}" + (f" ± {spread:.{places}f}" if spread and digits is None else "")


def _cell(seeds: Seeds | None, added: Sequence[str]) -> str:
    if not seeds:
        return "N/A"
    if seeds[0].get("psnr") is None:
        return _figure(seeds, "held_out_psnr") or "no ground truth"
    return " / ".join(_figure(seeds, key) or "-" for key in ("psnr", "ssim", *added))


def _budget(results: Results) -> str:
    config = results["config"]
    subset = ", on a subset of the data" if any(config["subset"].values()) and not results["tested_on_sample"] else ""
    spread = "; mean ± standard deviation" if len(set(config["seeds"])) > 1 else ""
    return f"Profile {results['profile']}{subset}; seed(s) {', '.join(map(str, config['seeds']))}{spread}."


def _residual_note(results: Results) -> str | None:
    rows = (row for row in results["rows"] if row.get("backbone", {}).get("residual") is True)
    labels = ", ".join(dict.fromkeys(results["conditions"][row["condition"]]["label"] for row in rows))
    return f"{labels}: UDVD is residual, unlike the paper's; the manual says what quick changes." if labels else None


def score_table(results: Results) -> Table:
    """Methods across and conditions down, as in the paper."""
    groups, methods, paper = grouped(results), results["methods"], results["config"]["paper"]
    added = {row["method"] for row in results["rows"] if paper and not (row["in_paper"] or row["floor"])}
    rows, quoted = [], False
    for name, condition in results["conditions"].items():
        cells = (_cell(groups.get((name, method)), added_metrics(results)) for method in methods)
        rows.append([f"{condition['label']} ({origin(results)})", *cells])
        digits = 3 if all(round(ssim, 3) == ssim for _, ssim in condition["published"].values()) else 4
        published = {m: f"{psnr:.2f} / {ssim:.{digits}f}" for m, (psnr, ssim) in condition["published"].items()}
        if published.keys() & methods.keys():
            rows.append([f"{condition['label']} (published)", *(published.get(m, "") for m in methods)])
            quoted = True
    if results["protocol"]["scenes"] and len(results["conditions"]) > 1:
        rows.append([f"Mean of the ISOs ({origin(results)})", *(_mean_over_conditions(results, m) for m in methods)])
    shown = " / ".join(["PSNR in dB", "SSIM", *added_metrics(results)])
    bases = dict.fromkeys(row["chosen_by"] for row in results["rows"] if row.get("chosen"))
    held_out_only = results["protocol"]["held_out"] and all(row["psnr"] is None for row in results["rows"])
    notes = [
        results["notice"] and f"Measured on {results['notice']}.",
        f"{'Held-out PSNR in dB' if held_out_only else shown}. {_budget(results)}",
        f"Protocol {results['protocol']['name']}: {results['protocol']['description']}",
        _residual_note(results),
        *(note for condition in results["conditions"].values() for note in protocol_notes(condition)),
        quoted and f"Published figures are quoted from: {paper or 'the experiment file'}.",
        added and "† Not in the paper.",
        *(f"Tuned: each method was chosen by {basis}." for basis in bases),
    ]
    header = ["", *(label + " †" * (name in added) for name, label in methods.items())]
    return Table(results["title"], header, rows, [note for note in notes if note])


def _mean_over_conditions(results: Results, method: str) -> str:
    rows = [row for row in results["rows"] if row["method"] == method]
    return " / ".join(_figure(rows, key, _DIGITS[key]) for key in ("psnr", "ssim"))


def detail_table(results: Results) -> Table:
    metrics = {
        key: text for key, text in headings(results).items() if any(row.get(key) is not None for row in results["rows"])
    }
    costs = {"Parameters": ("parameters", 0, 1), "GFLOP a frame": ("flops_per_frame", 2, 1e9)}
    costs |= {
        "Frames a second": ("frames_per_second", 1, 1),
        "Steps": ("steps", 0, 1),
        "Training (s)": ("train_seconds", 0, 1),
    }
    rows = [
        [
            results["conditions"][condition]["label"],
            results["methods"][method],
            *(_figure(seeds, key) for key in metrics),
            *(_figure(seeds, *cost) for cost in costs.values()),
        ]
        for (condition, method), seeds in grouped(results).items()
    ]
    machines = dict.fromkeys(row["scored_on"] for row in results["rows"] if "scored_on" in row)
    notes = [f"Inference in fp32 at the test frames' size, on {'; '.join(machines)}."] * bool(machines)
    notes.append("Steps leave out pretraining.")
    if "temporal_psnr" in metrics:
        notes.append(
            "Temporal PSNR scores the change in error from each frame to the next: the higher, the less flicker."
        )
    return Table("Quality and cost", ["Condition", "Method", *metrics.values(), *costs], rows, notes)


def comparison_table(results: Results) -> Table:
    rows = [
        [
            results["conditions"][comparison["condition"]]["label"],
            results["methods"][comparison["method"]],
            f"{comparison['psnr_difference']:+.2f}",
            "{:+.2f} to {:+.2f}".format(*comparison["interval"]) if comparison["interval"] else "",
            comparison["verdict"],
        ]
        for comparison in results["comparisons"]
    ]
    note = (
        f"Paired by seed and scene. A verdict needs {FEWEST_TO_JUDGE} seeds; with under {FEWEST_TO_JUDGE} scenes it "
        "holds for those alone. Each interval stands alone."
    )
    baselines = dict.fromkeys(results["methods"][comparison["baseline"]] for comparison in results["comparisons"])
    first = next(iter(baselines))
    title = f"Against {first}" if len(baselines) == 1 else f"Against {first.split(' [')[0]} with the same swept values"
    return Table(title, ["Condition", "Method", "dB", "95 % interval", "Verdict"], rows, [note])


def tuning_table(results: Results) -> Table:
    rows = [
        [
            results["conditions"][condition]["label"],
            results["methods"][method],
            suffix(tried["values"]).strip("[]"),
            f"{tried['score']:.3f}",
            "chosen" * (tried["values"] == seeds[0]["chosen"]),
        ]
        for (condition, method), seeds in grouped(results).items()
        for tried in seeds[0].get("tried", ())
    ]
    bases = {
        results["conditions"][row["condition"]]["label"]: row["chosen_by"]
        for row in results["rows"]
        if row.get("chosen")
    }
    notes = [f"{label}: the score is {basis}, in dB, as a mean over seeds." for label, basis in bases.items()]
    return Table("Tuning", ["Condition", "Method", "Tried", "Score", ""], rows, notes)


def ranking_table(results: Results) -> Table:
    rows, groups = [], grouped(results)
    for name, condition in results["conditions"].items():
        methods = [(method, seeds) for (within, method), seeds in groups.items() if within == name]
        methods.sort(key=lambda pair: -fmean(row["held_out_psnr"] for row in pair[1]))
        rows += [
            [condition["label"], str(place), results["methods"][method], _figure(seeds, "held_out_psnr")]
            for place, (method, seeds) in enumerate(methods, 1)
        ]
    note = "Close scores can swap two methods, and so can much clipping at black. SEEDS=0,1,2 shows the spread."
    return Table("Ranked without ground truth", ["Condition", "Rank", "Method", "Held-out PSNR"], rows, [note])


def sequence_tables(results: Results) -> list[Table]:
    groups, tables = grouped(results), []
    for name, condition in results["conditions"].items():
        columns = {
            method: seeds for (within, method), seeds in groups.items() if within == name and seeds[0]["sequences"]
        }
        rows = [
            [
                scores["name"],
                str(scores["frames"]),
                *(_cell([row["sequences"][n] for row in seeds], added_metrics(results)) for seeds in columns.values()),
            ]
            for first in list(columns.values())[:1]
            for n, scores in enumerate(first[0]["sequences"])
        ]
        header = ["Sequence", "Frames", *(results["methods"][method] for method in columns)]
        tables += [Table(f"{condition['label']}: each sequence", header, rows)] if rows else []
    return tables


def calibration_tables(results: Results) -> list[Table]:
    rows = [
        [f"{condition['label']} ({whose})", f"{x['a']:.2f}", f"{x['b']:.0f}", *(f"{p:.0f}" for p in x["percentiles"])]
        for condition in results["conditions"].values()
        if (both := condition.get("calibration"))
        for whose, x in ((origin(results), both["ours"]), (both["published"]["source"], both["published"]))
    ]
    note = "In DN, black level included: variance = a * value + b. On the real data, each pair of rows should be close."
    header = ["Condition", "a", "b", "1st percentile", "99th percentile"]
    return [Table("The camera's calibration, beside a published one", header, rows, [note])] if rows else []


def all_tables(results: Results) -> list[Table]:
    return [
        score_table(results),
        detail_table(results),
        *calibration_tables(results),
        *([comparison_table(results)] if results["comparisons"] else []),
        *([tuning_table(results)] if any(row.get("chosen") for row in results["rows"]) else []),
        *([ranking_table(results)] if results["protocol"]["held_out"] else []),
    ]
