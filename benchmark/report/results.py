"""What results.json holds. Tables and the report are made from this alone."""

import platform
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import version
from itertools import zip_longest
from statistics import fmean
from typing import Any

import numpy as np

from rawvid import runtime
from rawvid.benchmark.plan import Cell, Plan, Row
from rawvid.benchmark.report.statistics import compare
from rawvid.benchmark.stages.train import Train
from rawvid.datamodules.pipeline.prepare import Prepare
from rawvid.datamodules.sample.writers import NOTICE
from rawvid.files import digest, slug
from rawvid.stage import ancestry

FORMAT_VERSION = 1
_LIBRARIES = ("rawvid", "torch", "lightning", "numpy", "opencv-contrib-python-headless")


def file_stem(row: Row, cell: Cell) -> str:
    return f"{slug(row.name)}-{slug(cell.column.name)}-seed{cell.seed}"


def _training(row: Row, cell: Cell) -> dict[str, Any]:
    training = cell.source.training
    if not training:
        return {"steps": 0, "train_seconds": 0.0}
    own = training.result()
    start = training.start.result() if isinstance(training.start, Train) else {"steps": 0, "seconds": 0.0}
    return {
        "steps": own["steps"],
        "train_seconds": own["seconds"],
        "pretrain_steps": start["steps"],
        "pretrain_seconds": start["seconds"],
        "precision": own["precision"],
        "trained_on": own["hardware"],
        "checkpoint": f"checkpoints/{file_stem(row, cell)}.ckpt",
    }


def _scores(cell: Cell) -> dict[str, Any]:
    parts, held_out = (stage.result() if stage else [] for stage in (cell.score, cell.held_out))
    pairs: Any = zip_longest((part["scores"] for part in parts), held_out, fillvalue={})
    sequences, work = [scores | more for scores, more in pairs], [part["work"] for part in parts]
    names = dict.fromkeys(name for scores in sequences for name in scores if name not in ("name", "frames"))
    means = {name: fmean(scores[name] for scores in sequences if name in scores) for name in names}
    frames = sum(scores["frames"] for scores in sequences)
    if not work:
        return {"psnr": None, "ssim": None, **means, "frames": frames, "sequences": sequences}
    cost = {
        "parameters": work[0]["parameters"],
        "flops_per_frame": work[0]["flops_per_pixel"] * sum(part["pixels"] for part in work) / frames,
        "frames_per_second": frames / sum(part["seconds"] for part in work),
        "scored_on": work[0]["hardware"],
    }
    # Another program's cost is unknown.
    return {**means, "frames": frames, "sequences": sequences, **({} if cell.column.method.outputs else cost)}


def _with_earlier_cost(cell: Cell) -> dict[str, Any]:
    """A second denoiser runs only after the first."""
    scores = _scores(cell)
    earlier = _with_earlier_cost(cell.before) if cell.before else {}
    if "parameters" in scores and "parameters" in earlier:
        scores |= {name: scores[name] + earlier[name] for name in ("parameters", "flops_per_frame")}
        scores["frames_per_second"] = 1 / (1 / scores["frames_per_second"] + 1 / earlier["frames_per_second"])
    return scores


def _condition(row: Row) -> dict[str, Any]:
    stores = {stage.label: stage.open() for stage in ancestry(row.goals) if isinstance(stage, Prepare)}
    fit = row.noise_fit and row.noise_fit.result()
    return {
        "label": row.label,
        "published": {} if row.protocol.scenes else {name: list(x) for name, x in row.condition.published.items()},
        "noise": fit and {"a": fit["a"], "b": fit["b"]},
        "data": {
            label: {"sequences": [clip.name for clip in store.clips], "fingerprint": store.fingerprint}
            for label, store in stores.items()
        },
    }


def _comparisons(rows: list[dict[str, Any]], baseline: str) -> list[dict[str, Any]]:
    psnr: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    for row in rows:
        if row["psnr"] is not None and not row["floor"]:
            psnr[row["condition"], row["method"]].append([scores["psnr"] for scores in row["sequences"]])
    return [
        {"condition": condition, "method": method, "baseline": baseline}
        | compare(np.array(values) - np.array(psnr[condition, baseline]))
        for (condition, method), values in psnr.items()
        if method != baseline and (condition, baseline) in psnr
    ]


def collect(plan: Plan) -> dict[str, Any]:
    experiment, sample = plan.experiment, plan.datasets.use_sample
    rows = [
        {
            "method": cell.column.name,
            "condition": row.name,
            "seed": cell.seed,
            "label": cell.column.label,
            "floor": cell.column.method.floor is not None,
            "in_paper": cell.column.in_paper,
            **_with_earlier_cost(cell),
            **_training(row, cell),
        }
        for row in plan.rows
        for cell in row.cells
    ]
    conditions = {row.name: _condition(row) for row in plan.rows}
    return {
        "format_version": FORMAT_VERSION,
        "experiment": experiment.name,
        "title": experiment.title or experiment.name,
        "profile": experiment.profile,
        "sample_data": sample,
        "tested_on_sample": (tested := any(plan.datasets.is_sample(row.camera) for row in plan.rows)),
        "notice": NOTICE if tested else f"real footage, after pretraining on {NOTICE}" if sample else None,
        "methods": {
            column.name: column.label for column in plan.columns if any(r["method"] == column.name for r in rows)
        },
        "rows": rows,
        "comparisons": _comparisons(rows, experiment.baseline),
        "conditions": conditions,
        "data_fingerprint": digest([condition["data"] for condition in conditions.values()]),
        "protocol": asdict(plan.rows[0].protocol) | {"scenes": list(plan.rows[0].protocol.scenes)},
        "config": experiment.model_dump(mode="json"),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "hardware": runtime.hardware(),
    }
