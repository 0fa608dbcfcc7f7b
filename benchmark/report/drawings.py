"""A stage that saves figures, as PNG for the report and PDF for a paper."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rawvid.files import read_json, replacing, write_json
from rawvid.stage import Stage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = tuple[str, str, "Figure"]
"""A file's stem, a caption and the figure."""
_ACROSS = 5
_STYLE: dict[Any, Any] = {"font.size": 8, "text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}


def grid(count: int, width: float, height: float) -> tuple["Figure", list[Any]]:
    from matplotlib.figure import Figure

    down = math.ceil(count / _ACROSS)
    across = math.ceil(count / down)
    figure = Figure((width * across, height * down + 0.2), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


class Drawings(Stage):
    kind = "figures"
    notice: str | None
    """Printed below each figure."""

    @abstractmethod
    def draw(self) -> Iterator[Drawing]: ...

    def run(self, part: int) -> None:
        import matplotlib

        captions = {}
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|constrained_layout|Data has no positive")
            for stem, caption, figure in self.draw():
                captions[stem] = caption
                if self.notice:
                    figure.supxlabel(self.notice, fontsize=7, color="0.35")
                for suffix in ("png", "pdf"):
                    with replacing(self.folder / f"{stem}.{suffix}") as scratch:
                        figure.savefig(scratch, dpi=140)
                    figure.set_layout_engine("none")
        write_json(self.folder / "captions.json", captions)

    def captions(self) -> dict[str, str]:
        return read_json(self.folder / "captions.json")
