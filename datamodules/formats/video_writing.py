"""A video again with new pictures: its main track is encoded anew, and all else is copied."""

import io
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.codec.context import Flags

from rawvid.datamodules.formats.source import NewFrames
from rawvid.datamodules.formats.video_options import encoder_name, encoder_options
from rawvid.datamodules.formats.video_planes import Planes, converted, has_alpha
from rawvid.errors import RawvidError

MUXERS = {".mp4": "mp4", ".mov": "mov", ".m4v": "mp4", ".mkv": "matroska", ".avi": "avi", ".webm": "webm"}
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_SET_BY_MUXER = ("major_brand", "minor_version", "compatible_brands", "encoder")
_TIMECODE_BYTES = 4


def open_video(path: Path) -> Any:
    # A playlist under a video's name must not make FFmpeg fetch anything.
    return av.open(str(path.absolute()), options={"protocol_whitelist": "file"})


def _is_cover(track: Any) -> bool:
    return bool(track.disposition & av.stream.Disposition.attached_pic)


def _picture(path: Path, track: int) -> bytes:
    with open_video(path) as file:
        return bytes(next(file.demux(file.streams[track])))


def main_track(file: Any) -> Any:
    pictures = [track for track in file.streams.video if not _is_cover(track)]
    if not pictures:
        raise ValueError("it has no video track")
    return pictures[0]


def _is_timecode(track: Any) -> bool:
    entries = track.index_entries
    return (
        track.type == "data"
        and "timecode" in track.metadata
        and len(entries) > 0
        and entries[0].size == _TIMECODE_BYTES
    )


def _can_copy(track: Any, muxer: str) -> bool:
    if track.type == "data" and not (track.name or _is_timecode(track)):  # FFmpeg would write it with no description
        return False
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(track, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


class Rewriter:
    def __init__(self, path: Path, first: Any, planes: Planes, times: Sequence[int], durations: Sequence[int]) -> None:
        """`first` is the first decoded frame. `times` and `durations` are each frame's, in its track's time base."""
        self._path, self._first, self._times, self._durations = path, first, times, durations
        self._planes, self._muxer = planes, MUXERS[path.suffix.lower()]
        with open_video(path) as original:
            main = main_track(original)
            packets = [packet for packet in islice(original.demux(main), 4) if packet.size]
            self._start, self._all_intra = bytes(packets[0]), len(packets) > 1 and all(p.is_keyframe for p in packets)
            # The muxer makes a chapter track anew.
            others = [t for t in original.streams if t.index != main.index and t.discard != av.stream.Discard.all]
            # FFmpeg shows Matroska's attached pictures as tracks.
            covers = [t for t in others if self._muxer == "matroska" and _is_cover(t)]
            self._covers = [(t.metadata["filename"], t.metadata["mimetype"], _picture(path, t.index)) for t in covers]
            others = [track for track in others if track not in covers]
            self._copied = [t.index for t in others if t.type == "audio" or _can_copy(t, self._muxer)]
            left = [track for track in others if track.index not in self._copied]
            lost = [track for track in left if not _is_timecode(track)]
            noisy = [track for track in others if track.type == "video" and not _is_cover(track) and track not in left]
            self._timecode = {
                key: t.metadata[key] for t in left for key in ("timecode", "reel_name") if key in t.metadata
            }
            self.notes = [
                *(f"FFmpeg cannot write its {t.type} track {t.index}, so the output lacks it." for t in lost),
                *(f"its video track {t.index} is copied, not denoised. Give it as a file of its own." for t in noisy),
            ]
            self._tags = dict(original.metadata)
            if "creation_time" in self._tags:  # FFmpeg joins two notes of it into one that it cannot parse
                self._tags["creation_time"] = self._tags["creation_time"].split(";")[-1]
            self._hidden_alpha = main.metadata.get("alpha_mode", main.metadata.get("ALPHA_MODE")) == "1"
        self._options = (
            {"brand": self._tags["major_brand"]}
            if "major_brand" in self._tags and self._muxer in ("mov", "mp4")
            else {}
        )

    def rehearse(self) -> None:
        """Write the first frame to memory, which shows what the encoder or the container will not take."""
        trial = io.BytesIO()
        self.write(trial, lambda track, index: self._planes.read(self._first, track), 1)
        trial.seek(0)
        with av.open(trial) as written:
            missing = self._tags.keys() - {*written.metadata, *_SET_BY_MUXER}
        if missing and self._muxer in ("mov", "mp4"):  # a maker's own keys need QuickTime's other kind of list
            self._options["movflags"] = "use_metadata_tags"

    def _encoder(self, track: Any, global_header: bool) -> Any:
        old, first = track.codec_context, self._first
        codec = old.codec.canonical_name
        os.environ.setdefault("SVT_LOG", "1")  # or the AV1 encoder prints a page of settings
        encoder: Any = av.CodecContext.create(encoder_name(old, first), "w")
        encoder.options = encoder_options(old, first, self._start)
        # The raw encoder lists no formats, and AVI takes unnamed colour to be BGR.
        offered = encoder.codec.video_formats or [first.format, av.VideoFormat("bgr24")]
        offered = [pixels for pixels in offered if self._planes.ramp or not pixels.has_palette]
        nearest: Any = av.codec.find_best_pix_fmt_of_list(offered, first.format, has_alpha(first.format))[0]
        loses_alpha = has_alpha(first.format) and not has_alpha(nearest)
        if self._hidden_alpha or (loses_alpha and first.to_ndarray(format="rgba")[..., 3].min() < 255):
            raise RawvidError(f"{self._path}: has transparency, which would be lost. Export its frames as PNG or TIFF.")
        encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, nearest.name
        # The encoder counts frames, as some can do nothing else, and its packets get their times afterwards.
        encoder.framerate = track.guessed_rate or 25
        encoder.time_base = 1 / encoder.framerate
        for tag in _COLOUR_TAGS:
            setattr(encoder, tag, getattr(first, tag))
        encoder.chroma_sample_location, encoder.field_order = first.chroma_location, old.field_order
        if track.sample_aspect_ratio:
            encoder.sample_aspect_ratio = track.sample_aspect_ratio
        if self._all_intra:  # as editors and archives want it
            encoder.gop_size = 1
        elif codec in ("mpeg4", "mpeg2video") and old.has_b_frames:  # without them it would be another profile
            encoder.max_b_frames = 2
        if first.interlaced_frame:
            encoder.flags |= Flags.interlaced_dct
        if global_header:
            encoder.flags |= Flags.global_header
        encoder.open()
        return encoder

    def _add_tracks(self, original: Any, file: Any, encoder: Any) -> dict[int, Any]:
        main = main_track(original)
        copies = {}
        for track in (original.streams[index] for index in sorted([main.index, *self._copied])):
            copy = copies[track.index] = file.add_stream_from_template(track, opaque=True)
            copy.metadata.update(track.metadata)
            copy.disposition = track.disposition
        for cover in self._covers:
            file.add_attachment(*cover)
        copy = copies[main.index]
        copy.metadata.update(self._timecode | main.metadata)
        coding = copy.codec_context
        coding.extradata, coding.pix_fmt, coding.reorder_depth = (
            encoder.extradata,
            encoder.pix_fmt,
            encoder.reorder_depth,
        )
        coding.bits_per_coded_sample = encoder.bits_per_coded_sample or coding.bits_per_coded_sample
        if main.sample_aspect_ratio:  # the container may know it when the codec does not
            coding.sample_aspect_ratio = main.sample_aspect_ratio
        if "display_matrix" not in main.codec_context.coded_side_data and "DISPLAYMATRIX" in self._first.side_data:
            copy.set_display_matrix(memoryview(self._first.side_data["DISPLAYMATRIX"]).cast("i").tolist())
        # Some tags name the pixel format.
        same_pixels = encoder.pix_fmt == self._first.format.name or not encoder.codec_tag.strip("\0")
        coding.codec_tag = main.codec_context.codec_tag if same_pixels else encoder.codec_tag
        return copies

    def _timed(self, packet: Any, track: Any, copy: Any) -> Any:
        def time(index: int) -> int:
            nearest = min(max(index, 0), len(self._times) - 1)
            return self._times[nearest] + (index - nearest) * max(self._durations[nearest], 1)

        packet.duration = self._durations[packet.pts]
        packet.pts, packet.dts = time(packet.pts), time(packet.pts if packet.dts is None else packet.dts)
        packet.time_base, packet.stream = track.time_base, copy
        return packet

    def write(self, target: str | io.BytesIO, frames: NewFrames, count: int) -> None:
        """With `frames` in place of the first `count` frames."""
        with (
            open_video(self._path) as original,
            av.open(target, "w", self._muxer, container_options=self._options) as file,
        ):
            main = main_track(original)
            encoder = self._encoder(main, bool(file.format.flags & av.format.Flags.global_header.value))
            tracks = range(len(self._planes.tracks(count)))
            copies, index = self._add_tracks(original, file, encoder), 0
            file.metadata.update({key: value for key, value in self._tags.items() if key not in _SET_BY_MUXER})
            file.set_chapters(original.chapters())
            for packet in original.demux():
                if packet.stream.index == main.index:
                    for decoded in packet.decode()[: count - index]:
                        frame = converted(
                            self._planes.replace(decoded, [frames(track, index) for track in tracks]), encoder.pix_fmt
                        )
                        frame.pts, frame.time_base, frame.duration, frame.pict_type = index, encoder.time_base, 1, 0
                        file.mux([self._timed(new, main, copies[main.index]) for new in encoder.encode(frame)])
                        index += 1
                elif packet.stream.index in copies and packet.size:
                    packet.stream = copies[packet.stream.index]
                    file.mux(packet)
                if index == count < len(self._times):
                    break
            file.mux([self._timed(new, main, copies[main.index]) for new in encoder.encode()])
        if index < count:
            raise RawvidError(f"{self._path}: frame {index} is damaged. Copy or export it again.")
