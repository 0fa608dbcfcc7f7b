"""The stage that draws one condition's figures."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from rawvid.benchmark.plan import Entry, Row
from rawvid.benchmark.report.drawings import Drawing, Drawings, grid
from rawvid.benchmark.report.noise_plot import draw_noise_points
from rawvid.benchmark.stages.predict import Preview
from rawvid.benchmark.stages.train import Train
from rawvid.datamodules.frames import Split
from rawvid.datamodules.pipeline.prepare import centre
from rawvid.files import slug
from rawvid.sensor.render import brightening, render, white_balance

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _pictures(pictures: list[tuple[str, np.ndarray]]) -> "Figure":
    height, width, _ = pictures[0][1].shape
    figure, panels = grid(len(pictures), 1.9, 1.9 * height / width + 0.2)
    for panel, (title, picture) in zip(panels, pictures, strict=True):
        panel.imshow(picture, interpolation="none")
        panel.set_title(title, fontsize=8)
        panel.set_axis_off()
    return figure


def _plot(panel: Any, title: str, curves: list[tuple[str, Train, str]]) -> None:
    """One line for each label, training and key of its history."""
    lines = {}
    for label, training, key in curves:
        if points := [(row["step"], row[key]) for row in training.result()["history"] if key in row]:
            lines[label] = panel.plot(*zip(*points, strict=True), linewidth=1, marker="." if key == "val/psnr" else "")[
                0
            ]
    panel.set_title(title, fontsize=8)
    panel.set_xlabel("step")
    panel.legend(lines.values(), lines.keys(), fontsize=6, frameon=False)


class Figures(Drawings):
    """Shows the first seed."""

    def __init__(self, row: Row, notice: str | None) -> None:
        self.row, self.setting, self.notice = row, row.setting, notice
        self.entries = [entry for entry in row.entries if entry.previews]
        previews = [preview for entry in self.entries for preview in entry.previews.values()]
        self.truth = row.setting.camera.store("test", "clean") if row.setting.camera.has("test", "clean") else None
        settings = [self.setting.name, self.setting.label, notice, [entry.cell.column.label for entry in self.entries]]
        super().__init__(
            self.setting.experiment.cache,
            f"{self.setting.label}: figures",
            settings,
            [*previews, row.noise_fit, self.truth],
        )

    def draw(self) -> Iterator[Drawing]:
        for name, caption, figure in (*self._crops(), *self._curves(), *self._noise()):
            yield f"{slug(self.setting.name)}-{name}", f"{self.setting.label}: {caption}", figure

    def _crops(self) -> Iterator[Drawing]:
        for split in dict.fromkeys(split for entry in self.entries for split in entry.previews):
            entries = [entry for entry in self.entries if split in entry.previews]
            for part in range(entries[0].previews[split].parts):
                yield from self._clip_crops(entries, split, part)

    def _clip_crops(self, entries: list[Entry], split: Split, part: int) -> Iterator[Drawing]:
        clip, store = entries[0].previews[split].clips[part], entries[0].previews[split].prediction.inputs.open()
        info = store.clips[clip]
        where = [info.shape[0] // 2], centre(info.shape[2], Preview.SIDE), centre(info.shape[3], Preview.SIDE)
        cfa, gains = info.sensor.cfa, white_balance(info.sensor, store.read(clip, where[0])[0])
        shown = [(entry.cell.column.label, *entry.previews[split].result(part)) for entry in entries]
        if self.truth and split == "test":
            shown.append(("Ground truth", self.truth.open().read(clip, *where)[0], {}))
        exposure = brightening(shown[-1][1]) if cfa else 1
        pictures = [(label, render(crop * exposure, cfa, gains)) for label, crop, _ in shown]
        how = f" Exposure x{exposure}, white balance, Malvar demosaicing and gamma 2.2." if cfa else ""
        yield (f"crops-{split}-{part}", f"the middle of {split} sequence {info.name}.{how}", _pictures(pictures))
        for number, ((label, _, maps), (_, picture)) in enumerate(zip(shown, pictures, strict=True)):
            if maps and part == 0 and split == "test":
                parts = [("clean", picture), *((name, _signed(values)) for name, values in maps.items())]
                caption = f"how {label} splits {info.name}. Each map spans ±3 of its own standard deviations."
                yield f"decomposition-{number}", caption, _pictures(parts)

    def _curves(self) -> Iterator[Drawing]:
        cells = [entry.cell for entry in self.entries]
        tuned = [(cell.column.label, training) for cell in cells if (training := cell.training)]
        starts = {
            t.start.key: (t.start.label.removeprefix(f"{self.setting.label}, ").capitalize(), t.start)
            for _, t in tuned
            if t.start
        }
        phases = {"Pretraining": list(starts.values()), "Fine-tuning" if starts else "Training": tuned}
        phases = {
            title: runs
            for title, runs in phases.items()
            if any("val/psnr" in t.result()["history"][-1] for _, t in runs)
        }
        if phases:
            figure, panels = grid(len(phases), 4.2, 3)
            for panel, (title, runs) in zip(panels, phases.items(), strict=True):
                _plot(panel, title, [(label, training, "val/psnr") for label, training in runs])
                panel.set_ylabel("validation PSNR (dB)")
            yield (
                "validation",
                "learning curves on validation crops. The last step is scored, whatever they show.",
                figure,
            )
        if runs := [*starts.values(), *tuned]:
            figure, panels = grid(len(runs), 2.3, 1.9)
            for panel, (label, training) in zip(panels, runs, strict=True):
                keys = [key for key in training.result()["history"][-1] if key.startswith("loss/")]
                _plot(panel, label, [(key.removeprefix("loss/"), training, key) for key in keys])
                panel.set_yscale("log")
                panel.yaxis.set_major_formatter("{x:.0e}")
                panel.minorticks_off()
                low, high = panel.get_ylim()
                panel.set_ylim(10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))
            yield "losses", "each method's loss terms.", figure

    def _noise(self) -> Iterator[Drawing]:
        if not self.row.noise_fit:
            return
        fit = self.row.noise_fit.result()
        edges, (figure, (cloud, histogram)) = np.array(fit["histogram"]["edges"]), grid(2, 3.6, 2.6)
        draw_noise_points(cloud, np.array(fit["points"]), fit["a"], fit["b"])
        histogram.stairs(fit["histogram"]["density"], edges, fill=True, alpha=0.6, label="measured")
        histogram.plot(edges, np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi), linewidth=1, label="fitted Gaussian")
        histogram.set(xlabel="noise / fitted standard deviation", ylabel="density", yscale="log", ylim=(1e-6, 1))
        histogram.yaxis.set_major_formatter("{x:.0e}")
        histogram.legend(frameon=False)
        yield ("noise", f"the noise points with their fit, and the histogram of {fit['histogram']['of']}.", figure)


def _signed(values: Tensor) -> np.ndarray:
    return render(0.5 + values / (6 * values.std() + 1e-12), None)
