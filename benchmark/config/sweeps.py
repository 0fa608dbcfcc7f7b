"""The columns of a table: the experiment's methods, with sweeps unfolded and `only` applied."""

import json
from dataclasses import dataclass

from rawvid.benchmark.config.schema import Experiment, Method
from rawvid.errors import RawvidError, suggest
from rawvid.losses.objective import Objective
from rawvid.plugins import Plugin

_MOST_COLUMNS = 200


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    family: str
    """The method's key, which all columns of a sweep share."""
    method: Method
    objective: Plugin[Objective] | None = None

    @property
    def in_paper(self) -> bool:
        return self.method.in_paper and self.name == self.family

    @property
    def pretrains_alone(self) -> bool:
        return bool(self.method.backbone) or self.method.budget > 1


def unfold(experiment: Experiment, family: str) -> list[Column]:
    method = experiment.methods[family]
    label = method.label or family
    if not method.objective:
        return [Column(family, label, family, method)]
    columns = []
    named = method.objective["class"]
    settings = (experiment.objective_defaults.get(named, {}) if isinstance(named, str) else {}) | method.objective
    for values, plugin in Plugin(settings, Objective, "objectives").sweep(_MOST_COLUMNS):
        listed = ",".join(
            f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in values.items()
        )
        suffix = f"[{listed}]" if values else ""
        columns.append(Column(family + suffix, f"{label} {suffix}".strip(), family, method, plugin))
    return list({column.name: column for column in columns}.values())


def chosen_columns(experiment: Experiment) -> list[Column]:
    """Only these methods' plugins are imported."""
    only = experiment.only
    for name in only:
        if name.split("[")[0] not in experiment.methods and name not in experiment.methods:
            raise RawvidError(f"--only: there is no method '{name}'. {suggest(name, experiment.methods)}")
    families = {name.split("[")[0] for name in only} | set(only)
    return [
        column
        for family in experiment.methods
        if not only or family in families
        for column in unfold(experiment, family)
        if not only or family in only or column.name in only
    ]
