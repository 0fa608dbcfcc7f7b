"""`rawvid denoise`: a user's footage in, the same files out."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rawvid import runtime
from rawvid.benchmark.launch.progress import showing_fraction
from rawvid.datamodules.camera import Camera
from rawvid.datamodules.recordings import clips_of, find_takes
from rawvid.errors import RawvidError
from rawvid.files import digest, file_digest
from rawvid.models.backbone import Backbone
from rawvid.models.checkpoints import locate
from rawvid.own_footage.arrays import as_file, like
from rawvid.own_footage.destination import Destination
from rawvid.own_footage.preview import write_preview
from rawvid.own_footage.restoring import ClipDenoiser, Treatment
from rawvid.own_footage.writing import check_writable, write_take
from rawvid.plugins import Plugin
from rawvid.runtime import Precision


def denoise(
    source: Any,
    out: Path | str | None = None,
    checkpoint: Path | str | None = None,
    adapt: bool = False,
    *,
    as_float: bool = False,
    preview: bool = False,
    overwrite: bool = False,
    precision: Precision | None = None,
    noise: Sequence[float] | None = None,
    strength: float = 1,
    remove_hot_pixels: bool = False,
    views: int = 1,
    plugins: Sequence[Any] = (),
    backbone: Any = None,
    settings: dict[str, Any] | None = None,
    **camera: Any,
) -> Any:
    """As `rawvid denoise`. `camera` takes the keys of camera.yaml; `settings` change how `adapt` trains.

    `backbone` names the network of a `checkpoint` that is a plain state_dict.

    For a path, returns the output `files`, the `checkpoint` used, the `preview` and, with `adapt`, its outcome under
    `adaptation`. For an array or a tensor, in the camera's units, returns one of the same shape and type.
    """
    chosen = {"precision": precision, "noise": noise, "strength": strength, "views": views}
    chosen |= {"remove_hot_pixels": remove_hot_pixels}
    if not isinstance(source, str | os.PathLike):
        if out or preview:
            raise RawvidError("An array's result is returned, not written. Leave out `out` and `preview`.")
        with as_file(source) as path:
            options: dict[str, Any] = {"as_float": as_float, "plugins": plugins, "backbone": backbone, **chosen}
            done = denoise(path, path.with_name("out.npy"), checkpoint, adapt, settings=settings, **options | camera)
            return like(source, np.load(done["files"][0]))
    if out is None:
        raise RawvidError(f"{source}: give `out` too, the place for the denoised files.")
    if settings and not adapt:
        raise RawvidError(f"{next(iter(settings))}: is a setting of --adapt. Add that, or leave it out.")
    with runtime.session():
        source, out = Path(source).expanduser(), Path(out).expanduser()
        treatment = Treatment.checked(chosen, "The command")
        if backbone and not checkpoint:
            raise RawvidError("--backbone names the network of a file of weights. Give that file with --checkpoint.")
        denoiser = ClipDenoiser(locate(checkpoint), plugins, treatment, backbone)
        needs = Camera(rgb=denoiser.model.channels == 3 or None)
        takes = find_takes(source, Camera.checked(camera, "The camera").over(needs))
        recordings = clips_of(takes)
        for recording in recordings:
            denoiser.require_fit(recording)
        check_writable(takes)
        destination, adaptation = Destination(source, out, takes, as_float, preview), None
        choices = [
            file_digest(denoiser.path),
            adapt,
            settings or {},
            as_float,
            sorted({repr((r.frames.sensor, take.camera)) for take in takes for r in take.recordings}),
            repr((treatment, denoiser.settings.half)),
            *([Plugin(backbone, Backbone, "backbones").identity] if backbone else []),
        ]
        with destination.claimed(choices, overwrite):
            if adapt:
                from rawvid.own_footage.adapt import adapt as fine_tune

                folder = destination.adaptation(
                    digest([choices, denoiser.model.source, [r.frames.identity for r in recordings]])
                )
                adaptation = fine_tune(denoiser, recordings, folder, settings or {})
                print(adaptation["note"], file=sys.stderr)
                denoiser = ClipDenoiser(Path(adaptation["checkpoint"]), plugins, treatment, backbone)
            destination.begin(digest([file_digest(denoiser.path), denoiser.model.source]))
            for take, targets in zip(takes, destination.targets, strict=True):
                name = source.name if source.is_file() else take.name
                with showing_fraction(f"{name}: {take.recordings[0].shape[0]} frame(s)") as report:
                    write_take(take, targets, destination, denoiser.frames, as_float, report)
                for note in dict.fromkeys(filter(None, (denoiser.notes.get(r.name) for r in clips_of([take])))):
                    print(f"{name}: {note}", file=sys.stderr)
                if destination.preview and take is takes[0]:
                    write_preview(take, targets, destination.preview)
    files = [str(target.path) for targets in destination.targets for target in targets]
    return {
        "files": files,
        "checkpoint": str(denoiser.path),
        "preview": destination.preview and str(destination.preview),
        "adaptation": adaptation,
    }
