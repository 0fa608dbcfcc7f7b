"""Filling the output folder, and W&B, from a finished plan."""

import sys
from pathlib import Path
from typing import Any

from filelock import FileLock

from rawvid.benchmark.plan import Cell, Plan, Row
from rawvid.benchmark.report.cost_plot import CostPlot
from rawvid.benchmark.report.drawings import Drawings
from rawvid.benchmark.report.figures import Figures
from rawvid.benchmark.report.html import as_html
from rawvid.benchmark.report.results import collect, file_stem
from rawvid.benchmark.report.table_formats import as_csv, as_latex, as_markdown
from rawvid.benchmark.report.tables import Results, all_tables
from rawvid.benchmark.report.tracking import Tracker
from rawvid.benchmark.stages.train import Train
from rawvid.files import digest, slug, write, write_json
from rawvid.models.recipe import read_checkpoint, write_tensors
from rawvid.stage import complete


def publish(plan: Plan) -> Results:
    results, out = collect(plan), plan.experiment.out
    drawings: list[Drawings] = [Figures(row, results["notice"]) for row in plan.rows]
    if plan.experiment.cost_plot:
        drawings.insert(0, CostPlot(plan.experiment.cache, results))
    complete(drawings)
    figures = {
        stage.folder / f"{stem}.png": caption for stage in drawings for stem, caption in stage.captions().items()
    }
    with FileLock(plan.experiment.cache / f"out-{digest(out.resolve())}.lock"):
        for row in plan.rows:
            for cell in row.cells:
                _write_training(plan, row, cell)
                _write_submission(row, cell, out)
        for path in (path.with_suffix(suffix) for path in figures for suffix in (".png", ".pdf")):
            write(out / "figures" / path.name, path.read_bytes())
        tables = all_tables(results)
        write(out / "table.md", "\n".join(map(as_markdown, tables)))
        write(out / "table.tex", as_latex(tables[0]))
        write(out / "table.csv", as_csv(results))
        write(out / "report.html", as_html(results, figures))
        write_json(out / "results.json", results)
        if plan.experiment.wandb.enabled:
            _send_to_wandb(plan, results, figures)
    return results


def _write_training(plan: Plan, row: Row, cell: Cell) -> None:
    """The checkpoint, with what `rawvid evaluate` needs to score it again, and the logs."""
    experiment, training = plan.experiment, cell.source.training
    if not training:
        return
    if cell.before:
        _write_training(plan, row, cell.before)
    settings = experiment.model_dump(mode="json", include={"profile", "protocol", "sample", "subset"})
    condition = row.condition.model_dump(mode="json", include={"label", "camera"})
    origin = {
        "settings": settings | {"conditions": {row.name: condition}},
        "sample_data": plan.datasets.use_sample,
        "tested_on_sample": plan.datasets.is_sample(row.camera),
        "after": cell.before and f"{file_stem(row, cell.before)}.ckpt",
    }
    stem = file_stem(row, cell)
    write_tensors(
        experiment.out / "checkpoints" / f"{stem}.ckpt", read_checkpoint(training.checkpoint) | {"origin": origin}
    )
    variant = f"-{slug(cell.column.family)}" if cell.column.pretrains_alone else "-blind" * training.recipe.blind
    logs = {stem: training, f"{slug(row.name)}-pretraining{variant}-seed{cell.seed}": training.start}
    for name, stage in logs.items():
        if isinstance(stage, Train):
            write(experiment.out / "logs" / f"{name}.csv", (stage.folder / "log.csv").read_bytes())


def _write_submission(row: Row, cell: Cell, out: Path) -> None:
    if not cell.denoised:
        return
    denoised = cell.denoised.open()
    if row.camera.is_whole("test", denoised):
        row.camera.write_submission(denoised, out / "denoised" / file_stem(row, cell))
    elif cell is next(other for other in row.cells if other.denoised):
        print(f"rawvid: {row.label} is cut to a subset, so no output is written. Add subset=null.", file=sys.stderr)


def _send_to_wandb(plan: Plan, results: Results, figures: dict[Path, str]) -> None:
    experiment = plan.experiment
    for stage in plan.stages:
        if isinstance(stage, Train):
            stage.send_to_wandb()

    def send(run: Any) -> None:
        import wandb

        scores, details, *_ = all_tables(results)
        for name, table in {"table": scores, "details": details}.items():
            run.log({name: wandb.Table(columns=[heading or "Condition" for heading in table.header], data=table.rows)})
        run.log({f"figures/{path.stem}": wandb.Image(str(path), caption=caption) for path, caption in figures.items()})
        for row in results["rows"]:
            run.summary[f"psnr/{row['condition']}/{row['method']}/seed{row['seed']}"] = row["psnr"]
        run.log_artifact(experiment.out / "results.json", name=tracker.run_id, type="results")

    contents = [experiment.name, results["methods"], [stage.key for stage in plan.stages]]
    tracker = Tracker(experiment, f"results-{digest(contents)}", experiment.cache)
    if tracker.state != "finished":
        with tracker.running(
            f"{experiment.name}: results", "results", results["config"] | {"notice": results["notice"]}
        ):
            tracker.send(send)
