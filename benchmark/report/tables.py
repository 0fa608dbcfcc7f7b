"""The tables that follow the main one: costs, verdicts, tuning, single sequences and references."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from rawvid.benchmark.report.notes import origin
from rawvid.benchmark.report.score_table import published_label, score_table
from rawvid.benchmark.report.statistics import FEWEST_TO_JUDGE
from rawvid.benchmark.report.summaries import (
    Results,
    Seeds,
    grouped,
    headings,
    mean_and_spread,
    score_cells,
    score_text,
)
from rawvid.benchmark.report.table import Table


def _mean_text(seeds: Seeds, key: str, places: int, unit: float) -> str:
    mean, _ = mean_and_spread(seeds, key)
    return "" if mean is None else f"{mean / unit:,.{places}f}"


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
            *(score_text(seeds, key) for key in metrics),
            *(_mean_text(seeds, *cost) for cost in costs.values()),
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
    across = Table("Quality and cost", ["Condition", "Method", *metrics.values(), *costs], rows, notes).transposed()
    return replace(across, rows=[column for column in across.rows if any(column[1:])]).transposed()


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


def _at_an_end(row: dict[str, Any]) -> bool:
    """Whether a chosen number is the least or the most of three or more that were tried."""
    for key, chosen in row["chosen"].items():
        tried = {x for other in row["tried"] if isinstance(x := other["values"].get(key), int | float)}
        if len(tried) > 2 and chosen in (min(tried), max(tried)):
            return True
    return False


def tuning_table(results: Results) -> Table:
    from rawvid.benchmark.config.sweeps import suffix  # late, as `compare` has no other need of PyTorch

    rows = [
        [
            results["conditions"][condition]["label"],
            results["methods"][method],
            suffix(tried["values"]).strip("[]"),
            f"{tried['score']:.3f}",
            ("chosen" + " *" * _at_an_end(seeds[0])) * (tried["values"] == seeds[0]["chosen"]),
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
    if any(row[-1].endswith("*") for row in rows):
        notes.append("* At an end of the values tried, so a better one may lie beyond. List more values.")
    return Table("Tuning", ["Condition", "Method", "Tried", "Score", ""], rows, notes)


def _how_held_out(seeds: Seeds) -> list[str]:
    return [_mean_text(seeds, "held_out_uncertainty", 3, 1), seeds[0].get("held_out_estimator", "")]


def ranking_table(results: Results) -> Table:
    rows, groups = [], grouped(results)
    for name, condition in results["conditions"].items():
        methods = [(method, seeds) for (within, method), seeds in groups.items() if within == name]
        methods = [(method, seeds) for method, seeds in methods if "held_out_psnr" in seeds[0]]
        methods.sort(key=lambda pair: -fmean(row["held_out_psnr"] for row in pair[1]))
        rows += [
            [
                condition["label"],
                str(place),
                results["methods"][method],
                score_text(seeds, "held_out_psnr"),
                *_how_held_out(seeds),
            ]
            for place, (method, seeds) in enumerate(methods, 1)
        ]
    note = "Close scores can swap two methods, and so can much clipping at black. Several seeds show the spread."
    doubt = "The uncertainty is each score's own. Methods share most of it, so their differences are surer."
    header = ["Condition", "Rank", "Method", "Held-out PSNR", "Uncertainty (dB)", "Estimator"]
    return Table("Ranked without ground truth", header, rows, [note, doubt])


def _sequence_table(results: Results, name: str, columns: dict[str, Seeds]) -> Table:
    condition, sequences = results["conditions"][name], next(iter(columns.values()))[0]["sequences"]
    # A source may spell a sequence in another case, and knows nothing of our folders.
    spelt = [scores["name"].split("/")[-1].casefold() for scores in sequences]
    published, notes = {}, []
    for label, score in condition.get("literature", {}).items():
        figures = {sequence.split("/")[-1].casefold(): psnr for sequence, psnr in score["sequences"].items()}
        if figures.keys() & spelt:
            published[f"{published_label(label, score)} (published, whole clip)"] = figures
            notes.append(f"{label}: PSNR quoted from {score['source'].rstrip('.')}.")
    rows = [
        [
            scores["name"],
            str(scores["frames"]),
            *score_cells(results, [[row["sequences"][n] for row in seeds] for seeds in columns.values()]),
            *(f"{figures[spelt[n]]:.2f}" if spelt[n] in figures else "" for figures in published.values()),
        ]
        for n, scores in enumerate(sequences)
    ]
    if published:
        notes.append(
            f"Published figures are for the whole clips. Ours ({origin(results, name)}) are for the frames counted."
        )
    notes += ["‡ Trained on the test scenes."] * any("‡" in label for label in published)
    header = ["Sequence", "Frames", *(results["methods"][method] for method in columns), *published]
    return Table(f"{condition['label']}: each sequence", header, rows, notes)


def sequence_tables(results: Results) -> list[Table]:
    scored = {key: seeds for key, seeds in grouped(results).items() if seeds[0]["sequences"]}
    return [
        _sequence_table(results, name, columns)
        for name in results["conditions"]
        if (columns := {method: seeds for (within, method), seeds in scored.items() if within == name})
    ]


def calibration_tables(results: Results) -> list[Table]:
    rows = [
        [f"{condition['label']} ({whose})", f"{x['a']:.2f}", f"{x['b']:.0f}", *(f"{p:.0f}" for p in x["percentiles"])]
        for name, condition in results["conditions"].items()
        if (both := condition.get("calibration"))
        for whose, x in ((origin(results, name), both["ours"]), (both["published"]["source"], both["published"]))
    ]
    note = "In DN, black level included: variance = a * value + b. On the real data, each pair of rows should be close."
    header = ["Condition", "a", "b", "1st percentile", "99th percentile"]
    return [Table("The camera's calibration, beside a published one", header, rows, [note])] if rows else []


def reference_tables(results: Results) -> list[Table]:
    users: dict[str, dict[str, None]] = {}
    for row in results["rows"]:
        for reference in row.get("references", ()):
            users.setdefault(reference, {})[results["methods"][row["method"]]] = None
    rows = [[reference, ", ".join(labels)] for reference, labels in users.items()]
    return [Table("References", ["Work", "Used by"], rows)] if rows else []


def all_tables(results: Results) -> list[Table]:
    """The main table, the details, then what else applies. Sequences are among them if published ones stand beside."""
    return [
        score_table(results),
        detail_table(results),
        *calibration_tables(results),
        *([comparison_table(results)] if results["comparisons"] else []),
        *([tuning_table(results)] if any(row.get("chosen") for row in results["rows"]) else []),
        *([ranking_table(results)] if any("held_out_psnr" in row for row in results["rows"]) else []),
        *(table for table in sequence_tables(results) if table.notes),
    ]
