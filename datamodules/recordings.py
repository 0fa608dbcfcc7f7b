"""Finding a user's own clips."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rawvid.clip import VideoPlane
from rawvid.datamodules.camera import Camera, Sidecars, describe
from rawvid.datamodules.footage_files import base_folder, footage_files
from rawvid.datamodules.formats import REMEDY, open_source
from rawvid.datamodules.formats.source import Track
from rawvid.datamodules.frames import Frames, spread
from rawvid.datamodules.sequences import split_sequences
from rawvid.datamodules.track_reader import TrackReader, stored_frame
from rawvid.errors import RawvidError, reading

_SAMPLED_FRAMES = 5
"""For levels that must be measured."""


@dataclass(frozen=True)
class Recording:
    """One clip."""

    name: str
    frames: Frames
    size: tuple[int, int]
    dtype: np.dtype
    plane: VideoPlane | None = None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.frames.files), self.frames.sensor.channels, *self.size


@dataclass(frozen=True)
class Take:
    """A file of many frames, or a sequence of files of one. Each of their tracks is a clip."""

    name: str
    files: tuple[Path, ...]
    camera: Camera
    tracks: tuple[Track, ...]
    recordings: tuple[Recording, ...]
    readers: tuple[TrackReader, ...]
    note: str | None
    """Why these files are apart from others in their folder."""


def _reader(files: tuple[Path, ...], camera: Camera, number: int) -> TrackReader:
    """`files` has each frame's file."""
    source, frame = open_source(files[0], camera), stored_frame(files[0], camera, 0, number)
    with reading(files[0], REMEDY):
        known, uneven_black = source.known(), source.black_offsets() is not None
    if source.tracks[number].chroma:
        settings = Camera(cfa="none", white=known["white"])
    else:
        unset = {key: value for key, value in known.items() if getattr(camera, key) is None}
        settings = camera.over(Camera.checked(unset, files[0]))
        settings = settings.model_copy(update={"cfa": source.pattern(settings.cfa)})
    sample = (stored_frame(files[index], camera, index, number) for index in spread(len(files), _SAMPLED_FRAMES))
    sensor = describe(settings, files[0], frame, sample)
    return TrackReader(camera, number, sensor, uneven_black, (frame.shape, frame.dtype.name, known.get("cfa")))


def _take(name: str, files: list[Path], camera: Camera, note: str | None) -> Take:
    source, recordings, readers = open_source(files[0], camera), [], []
    with reading(files[0], REMEDY):
        source.require_unambiguous()
    in_colour = any(track.chroma for track in source.tracks)
    for number, track in enumerate(source.tracks):
        each_frames_file = tuple(files) * track.count
        readers.append(reader := _reader(each_frames_file, camera, number))
        frames = Frames(each_frames_file, reader.sensor, reader)
        title = f"{name} ({track.name})" if track.name else name
        plane: VideoPlane | None = "chroma" if track.chroma else "luma" if in_colour else None
        recordings.append(Recording(title, frames, track.size, np.dtype(reader.like[1]), plane))
    return Take(name, tuple(files), camera, tuple(source.tracks), tuple(recordings), tuple(readers), note)


def _require_alike(files: list[Path], tracks: dict[Path, tuple[Track, ...]]) -> None:
    def described(file: Path) -> str:
        (height, width), count = tracks[file][0].size, len(tracks[file])
        return f"{width}x{height}" + (f" with {count} channels" if count > 1 else "")

    for file in files:
        if tracks[file] != tracks[files[0]]:
            raise RawvidError(
                f"{file} is {described(file)}, but {files[0]} is {described(files[0])}. "
                "A folder's frames are one clip: put each size in a folder of its own."
            )


def find_takes(path: Path, given: Camera) -> list[Take]:
    """Every file's header is checked here, so most faults show before any work."""
    path = path.absolute()
    root = base_folder(path)
    cameras, tracks = Sidecars(root, given), dict[Path, tuple[Track, ...]]()
    groups: dict[tuple[Path, type], list[Path]] = defaultdict(list)
    for file in footage_files(path, cameras):
        source = open_source(file, cameras.of(file.parent))
        tracks[file] = tuple(source.tracks)
        groups[file if source.stacked else file.parent, type(source)].append(file)
    takes, places = [], Counter(place for place, _ in groups)
    for (place, kind), files in groups.items():
        name = place.relative_to(root).as_posix() if place != root else root.resolve().name
        name += f" ({kind.__name__})" if places[place] > 1 else ""
        camera = cameras.of(files[0].parent)
        clips = split_sequences(files, camera.sequence)
        note = f"{place}: by their names, the files are {len(clips)} clips. --sequence decides otherwise."
        for clip in clips:
            _require_alike(clip, tracks)
            apart = len(clips) > 1
            takes.append(
                _take(f"{name}, from {clip[0].name}" if apart else name, clip, camera, note if apart else None)
            )
    return takes


def clips_of(takes: list[Take]) -> list[Recording]:
    """Of a colour video, the luma."""
    return [recording for take in takes for recording in take.recordings if recording.plane != "chroma"]


def find_recordings(path: Path, given: Camera) -> list[Recording]:
    return clips_of(find_takes(path, given))
