"""What `--dry-run` shows."""

import shutil

from rawvid import runtime
from rawvid.benchmark.launch.progress import clock
from rawvid.benchmark.plan import Plan
from rawvid.benchmark.report.tables import Table


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def estimate_table(plan: Plan) -> Table:
    costs = {stage.key: stage.estimate() for stage in plan.pending}
    rows = []
    for stage in plan.stages:
        if cost := costs.get(stage.key):
            done = stage.fraction_done()
            rows.append([stage.label, f"{done:.0%} done" if done else "to run", clock(cost.seconds), _size(cost.bytes)])
        else:
            rows.append([stage.label, "cached", "", ""])
    cache = plan.experiment.cache
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    seconds = sum(costs[stage.key].seconds * (1 - stage.fraction_done()) for stage in plan.stages if stage.key in costs)
    notes = [
        f"{len(costs)} of {len(rows)} stages to run: about {clock(seconds)} on one {runtime.hardware()}, "
        "from a few measured steps.",
        f"Disk needed: {_size(sum(cost.bytes for cost in costs.values()))}; {_size(free)} is free at {cache}.",
    ]
    return Table(
        f"{plan.experiment.name}, {plan.experiment.profile} profile", ["Stage", "State", "Time", "Disk"], rows, notes
    )
