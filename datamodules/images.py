"""A plain folder of sRGB pictures."""

import re
from pathlib import Path

from rawvid.datamodules.discovery import find, natural_order
from rawvid.datamodules.footage import Footage, Splits
from rawvid.datamodules.frames import RGB_16, Clip, Frames, read_rgb
from rawvid.datamodules.submissions import write_pictures
from rawvid.errors import RawvidError

_TRUTH = re.compile(r"(?<![a-z])(gt|clean)(?![a-z])", re.IGNORECASE)


class ImageFolder(Footage):
    """Every picture is a test clip of one frame.

    A picture is another's ground truth if its path has `gt` or `clean` where the other's has `noisy`:
    GT_1.png and NOISY_1.png, or clean/a.png and noisy/a.png.
    """

    title = "Pictures"
    takes_any_files = True
    source = "or copy PNG, JPEG or TIFF pictures into it."
    submission = staticmethod(write_pictures)

    def discover(self) -> Splits:
        pictures: dict[str, tuple[str, Path]] = {}
        for path, _ in find(self.root, r"[^/]+\.(png|jpe?g|tiff?)"):
            name = path.relative_to(self.root.absolute()).with_suffix("").as_posix()
            if (other := pictures.setdefault(name.lower(), (name, path))[1]) != path:
                raise RawvidError(f"{other} and {path} have the same name. Rename one.")
        partners = {_TRUTH.sub("noisy", key): key for key in pictures if _TRUTH.search(key)}
        truths = {noisy: truth for noisy, truth in partners.items() if noisy in pictures}

        def frames(key: str | None) -> Frames | None:
            return Frames((pictures[key][1],), RGB_16, read_rgb) if key else None

        keys = sorted(pictures.keys() - truths.values(), key=natural_order)
        if truths and (lone := [key for key in keys if key not in truths]):
            raise RawvidError(
                f"{pictures[lone[0]][1]} has no partner, though other pictures are noisy and ground-truth pairs. "
                "Add its partner or move it away."
            )
        return {"test": [Clip(pictures[key][0], frames(key), frames(truths.get(key))) for key in keys]}
