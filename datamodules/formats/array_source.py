"""What the formats that hold arrays share: they only fetch and store values, and `Layout` finds the frames."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.axes import array_axes, choose_layout, is_alpha
from rawvid.datamodules.formats.layout import Layout, Selection, mosaic_pattern
from rawvid.datamodules.formats.source import NewFrames, Source
from rawvid.errors import RawvidError


def keeping_byte_order(page: np.ndarray, stored: np.dtype) -> np.ndarray:
    return page.astype(stored, copy=False) if page.dtype.name == stored.name else page


class ArraySource(Source):
    layouts: list[Layout]
    """One for each array; only a TIFF has several."""

    @abstractmethod
    def fetch(self, array: int, selection: Selection) -> np.ndarray:
        """Part of an array, as stored."""

    def take_arrays(self, arrays: list[tuple[tuple[int, ...], str]]) -> None:
        """Set `layouts` and `tracks`, from each array's shape and declared axes."""
        self.layouts = [
            choose_layout(self.path, shape, declared, self.camera, partial(self.fetch, array))
            for array, (shape, declared) in enumerate(arrays)
        ]
        names = [f"position {array + 1}" if len(arrays) > 1 else "" for array in range(len(arrays))]
        tracks = [layout.tracks(name) for layout, name in zip(self.layouts, names, strict=True)]
        self.tracks = [track for own in tracks for track in own]
        self._places = [(array, track) for array, own in enumerate(tracks) for track in range(len(own))]

    def take_shape(self, shape: tuple[int, ...]) -> None:
        self.take_arrays([(shape, array_axes(shape))])

    def read(self, index: int, track: int = 0) -> np.ndarray:
        array, track = self._places[track]
        return self.layouts[array].frame(self.fetch(array, self.layouts[array].select(track, index)))

    def pages(
        self, frames: NewFrames, array: int = 0, depth: int | None = None
    ) -> Iterator[tuple[Selection, np.ndarray]]:
        """An array with new frames, in the pieces of `Layout.pages`; by default the smallest that hold whole frames."""
        layout, first = self.layouts[array], self._places.index((array, 0))
        return layout.pages(
            layout.depth if depth is None else depth,
            partial(self.fetch, array),
            lambda track, index: frames(first + track, index),
        )

    @property
    def packed(self) -> bool:
        return "B" in self.layouts[0].axes

    def pattern(self, cfa: str | None) -> str | None:
        return mosaic_pattern(cfa) if self.packed and cfa and cfa != "none" else cfa

    def require_unambiguous(self) -> None:
        layout = self.layouts[0]
        if self.packed and self.camera.cfa == "none":
            raise RawvidError(f"{self.path}: axes {layout.axes} says packed Bayer. Give the planes' order as --cfa.")
        if self.camera.axes or not (layout.has_alpha or self.packed):
            return
        planes = layout.planes(self.fetch(0, layout.select(0, 0)))
        if self.packed and np.ptp(planes[..., 3]) == 0 and np.ptp(planes[..., :3], axis=(0, 1)).all():
            raise RawvidError(
                f"{self.path}: its fourth plane is flat, so it looks like RGB and alpha. Leave out cfa, or if it is "
                f"packed Bayer, add --axes {self._named_axes}."
            )
        if layout.has_alpha and not is_alpha(planes):
            raise RawvidError(
                f"{self.path}: its last plane is noisy, so it may not be alpha. For packed Bayer, give the planes' "
                "order, as in --cfa RGGB; for grey frames or channels, --cfa none; to keep that plane as alpha, "
                f"--axes {self._named_axes}."
            )

    @property
    def _named_axes(self) -> str:
        layout = self.layouts[0]
        return "".join(letter for letter, size in zip(layout.axes, layout.shape, strict=True) if size > 1)

    def notes(self) -> list[str]:
        if not self.layouts[0].inferred:
            return []
        kind = "packed Bayer" if self.packed else f"{len(self.tracks)} clip(s) of {self.count} frame(s)"
        return [f"{self.path}: by a guess, is read as {kind} (axes {self._named_axes}). --axes decides otherwise."]

    def output_camera(self) -> Camera:
        return self.camera.model_copy(update={"axes": self._named_axes}) if len(self.layouts) == 1 else self.camera
