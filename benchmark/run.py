"""Running an experiment from its name to its table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rawvid import interruption, runtime
from rawvid.benchmark.config.loading import load_experiment
from rawvid.benchmark.config.schema import Experiment
from rawvid.benchmark.estimate import estimate_table
from rawvid.benchmark.launch.local import launch
from rawvid.benchmark.plan import Plan
from rawvid.benchmark.report.publish import publish
from rawvid.benchmark.report.table_formats import show
from rawvid.benchmark.report.tables import all_tables
from rawvid.benchmark.report.tracking import go_offline_without_login
from rawvid.benchmark.stages.train import Train
from rawvid.files import digest


def run(
    experiment: str | Path,
    profile: str | None = None,
    objectives: Sequence[str] = (),
    dry_run: bool = False,
    **overrides: Any,
) -> dict[str, Any]:
    """As `rawvid run`. `overrides` are settings, such as `data="/datasets"` or `train={"steps": 400}`.

    Returns what results.json holds; nothing after a dry run, or on any rank but the first.
    """
    return carry_out(load_experiment(experiment, profile, objectives, overrides), dry_run)


def carry_out(experiment: Experiment, dry_run: bool = False) -> dict[str, Any]:
    with interruption.handling():
        runtime.prepare_process()
        plan, leads = Plan(experiment), experiment.launch.leads
        trainings = (stage for stage in plan.pending if isinstance(stage, Train))
        for training in {digest(stage.recipe.identity): stage for stage in trainings}.values():
            training.preflight()
        if dry_run:
            if leads:
                show(estimate_table(plan))
            return {}
        # Before the work, so that a folder that cannot be written costs nothing.
        experiment.out.mkdir(parents=True, exist_ok=True)
        if experiment.wandb.enabled and leads:
            go_offline_without_login(experiment)
        launch(plan)
        if not leads:
            return {}
        results = publish(plan)
    scores, _, *comparisons = all_tables(results)
    for table in (scores.transposed(), *comparisons):
        show(table)
    print(f"Results and report.html are in {experiment.out}")
    return results
