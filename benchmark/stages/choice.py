"""The stage that tunes: it chooses among trained candidates by their scores, which are never on test data."""

from collections.abc import Sequence
from statistics import fmean

from rawvid.benchmark.stages.score import HeldOut, Score
from rawvid.files import read_json, write_json
from rawvid.stage import Stage


class Choice(Stage):
    """`scores` has a list for each candidate, with one stage for each seed."""

    kind = "choice"

    def __init__(self, label: str, scores: Sequence[Sequence[Score | HeldOut]]) -> None:
        stages = [stage for seeds in scores for stage in seeds]
        super().__init__(stages[0].cache, f"{label}: choice", [len(seeds) for seeds in scores], stages)
        self.scores, self.basis = scores, stages[0].basis

    def run(self, part: int) -> None:
        write_json(self.folder / "means.json", [fmean(stage.mean() for stage in seeds) for seeds in self.scores])

    def means(self) -> list[float]:
        return read_json(self.folder / "means.json")

    def best(self) -> int:
        means = self.means()
        return means.index(max(means))
