"""Video comes back with its codes, tracks and tags."""

import struct
from pathlib import Path

import av
import numpy as np
import pytest
from generated import developed
from independent import exif, probe, run
from PIL import Image

import rawvid
from rawvid import RawvidError
from rawvid.datamodules.formats import video_cursor

PICTURE, SOUND = ("-f", "lavfi", "-i", "testsrc=s=64x48:d=0.32"), ("-f", "lavfi", "-i", "sine=d=0.32")


def write_video(path, codec, pixels, frames, options=None, prepare=lambda stream: None):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25, options or {})
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 64, 48, pixels
        prepare(stream)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, pixels)))
        file.mux(stream.encode())


def decoded(path, **options):
    with av.open(path) as file:
        return [frame.to_ndarray(**options) for frame in file.decode(video=0)]


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 72, 64), "u1")


def test_super_whites_and_blacks_are_denoised_in_their_own_planes():
    clean = np.vstack([np.tile(np.linspace(8, 246, 64), (48, 1)), np.full((12, 64), 100), np.full((12, 64), 150)])
    noisy = np.random.default_rng(0).normal(clean, 3, (3, 72, 64)).round().clip(0, 255).astype("u1")
    write_video("a.mkv", "ffv1", "yuv420p", noisy)
    rawvid.denoise("a.mkv", "b.mkv", preview=True)
    errors = np.stack(decoded("b.mkv")) - clean
    assert np.abs(errors[:, :48].mean((0, 1))).max() < 3
    assert max(errors[:, rows].std() for rows in (np.s_[:48], np.s_[48:60], np.s_[60:])) < 2.5
    assert rawvid.inspect("a.mkv")["frames"] == 3


@pytest.mark.parametrize("matrix", [1, 6])
def test_video_can_go_through_rgb_for_a_network_that_needs_it(denoiser, matrix):
    planes = np.repeat(np.array([120] * 24 + [240] * 24 + [122] * 12 + [134] * 12, "u1")[None, :, None], 64, 2)
    write_video("a.mkv", "ffv1", "yuv420p", planes, prepare=lambda s: setattr(s.codec_context, "colorspace", matrix))
    clips = denoiser()
    rawvid.denoise("a.mkv", "b.mkv", rgb=True)
    ((rgb,),) = clips.values()
    np.testing.assert_allclose(rgb[[0, -1], 0], [[129, 118, 109], [249, 238, 229]], atol=2)
    np.testing.assert_allclose(np.array(decoded("b.mkv"), int), planes, atol=1)


@pytest.mark.parametrize(
    ("codec", "keys"), [("x265", ("master-display", "max-cll")), ("x264", ("mastering-display", "cll"))]
)
def test_hdr_levels_in_the_stream_are_kept(denoiser, codec, keys):
    levels = "{}=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):{}=1000,400".format(*keys)
    write_video("a.mp4", f"lib{codec}", "yuv420p", noise(2), {f"{codec}-params": levels})
    denoiser()
    rawvid.denoise("a.mp4", "b.mp4")
    before, after = (next(av.open(path).decode()).side_data for path in ("a.mp4", "b.mp4"))
    for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(after[kind]) == bytes(before[kind])


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_mirrored_video_stays_mirrored(denoiser, degrees):
    denoiser()
    write_video("a.mp4", "h264", "yuv420p", noise(2), prepare=lambda s: s.set_display_rotation(degrees, hflip=True))
    rawvid.denoise("a.mp4", "b.mp4")
    before, after = (bytes(next(av.open(path).decode()).side_data["DISPLAYMATRIX"]) for path in ("a.mp4", "b.mp4"))
    assert after == before


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.mov", "-c:v prores_ks -profile:v 2 -pix_fmt yuv422p10le -c:a pcm_s24le -vf setsar=2 -timecode 01:02:03:04"),
        ("a.mp4", "-i words.srt -c:s mov_text -c:v libx265 -pix_fmt yuv420p10le -tag:v hvc1 -color_trc smpte2084"),
        ("b.mp4", "-i chapters.txt -pix_fmt yuv420p -movflags use_metadata_tags -metadata com.maker.lens=50mm"),
        (
            "a.mkv",
            "-i chapters.txt -i words.srt -c:v mpeg2video -c:a flac -attach words.srt -metadata:s:t mimetype=a/b",
        ),
        ("a.avi", "-c:v mpeg4 -bf 2 -tag:v XVID -c:a pcm_s16le"),
        ("a.webm", "-c:v libvpx-vp9 -pix_fmt yuv420p -an"),
    ],
)
def test_ffprobe_and_exiftool_find_everything_again(denoiser, name, words):
    Path("words.srt").write_text("1\n00:00:00,000 --> 00:00:00,200\nHello\n")
    Path("chapters.txt").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/25\nSTART=0\nEND=8\ntitle=One\n")
    tags = "-metadata title=Night -metadata creation_time=2020-01-02T03:04:05.000000Z"
    tags += " -metadata:s:v language=deu -metadata:s:v reel_name=A001"
    run("ffmpeg", "-v", "error", *PICTURE, *SOUND, *words.split(), *tags.split(), name)
    denoiser()
    (out,) = rawvid.denoise(name, "out")["files"]
    assert probe(out) == probe(name)
    before, after = exif(name, out)
    assert before.keys() - after.keys() == set()
    pictures = [np.stack(decoded(path, format="rgb24")).astype(int) for path in (name, out)]
    assert np.abs(pictures[0] - pictures[1]).mean() < 3
    sounds = [
        [bytes(p) for p in av.open(path).demux() if p.stream.type in ("audio", "subtitle")] for path in (name, out)
    ]
    assert sorted(sounds[0]) == sorted(sounds[1])


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "rawvideo"), ("a.mov", "png")])
def test_a_palette_of_one_colour_is_grey(denoiser, name, codec):
    palette = np.zeros((256, 4), "u1")
    palette[:, 0], palette[:, 2] = 255, np.arange(256)
    indices = noise(3)[:, :48] // 2
    write_video(name, codec, "pal8", [(frame, palette) for frame in indices])
    denoiser(lambda frame: frame + 1)
    (out,) = rawvid.denoise(name, "out", cfa="none")["files"]
    np.testing.assert_array_equal(decoded(out, format="rgb24"), palette[indices + 1, 1:])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.mkv", lambda content: content[: len(content) // 2]),
        ("a.mkv", lambda content: content[:-2000]),
        ("a.mkv", lambda content: content[: len(content) // 2].ljust(len(content), b"\0")),
        ("a.avi", lambda content: content[: len(content) // 2]),
    ],
)
def test_part_of_a_video_is_refused(name, damage):
    write_video(name, "ffv1", "yuv420p", noise(30))
    Path(name).write_bytes(damage(Path(name).read_bytes()))
    with pytest.raises(RawvidError, match=f"{name}: .*cut short"):
        rawvid.denoise(name, "out")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.webm", "-c:v libvpx-vp9 -lossless 1 -pix_fmt yuv420p"),
        ("a.avi", "-c:v ljpeg -pix_fmt bgr24"),
        ("a.mov", "-c:v jpeg2000 -pred 1 -pix_fmt yuv422p10le"),
    ],
)
def test_lossless_modes_of_lossy_codecs_stay_lossless(denoiser, name, words):
    run("ffmpeg", "-v", "error", *PICTURE, "-frames:v", "2", *words.split(), name)
    denoiser()
    (out,) = rawvid.denoise(name, "out")["files"]
    np.testing.assert_array_equal(*(decoded(path, format="rgb48le") for path in (out, name)))


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"crf": "23"}),
        ("a.mp4", "libx265", "yuv420p", {"x265-params": "log-level=none:crf=23"}),
        ("a.webm", "libvpx-vp9", "yuv420p", {"crf": "30"}),
        ("a.avi", "mpeg4", "yuv420p", {"qmin": "5", "qmax": "5"}),
        ("a.avi", "mjpeg", "yuvj420p", {"qmin": "5", "qmax": "5"}),
    ],
)
def test_encoding_lossy_video_again_adds_little_to_its_error(name, codec, pixels, options):
    clip = developed(188)
    write_video(name, codec, pixels, clip.noisy[:, 1, :72, :64].copy(), options)
    (out,) = rawvid.denoise(name, "out", strength=0)["files"]
    before, after = (np.square(decoded(path) - clip.clean[:, 1, :72, :64]).mean() for path in (name, out))
    assert 10 * np.log10(after / before) < 0.15


@pytest.mark.parametrize("seed", [114, 228])
def test_the_chroma_of_nearly_clean_demosaiced_video_is_not_harmed(seed):
    def planes(rgb):
        frames = rgb[:, :, :48, :64].round().astype("u1").transpose(0, 2, 3, 1).copy()
        return np.stack([av.VideoFrame.from_ndarray(frame, "rgb24").to_ndarray(format="yuv444p") for frame in frames])

    clip = developed(seed)
    clean, noisy = planes(clip.clean).astype(float), planes(clip.noisy)
    write_video("a.mkv", "ffv1", "yuv444p", noisy)
    rawvid.denoise("a.mkv", "b.mkv")
    assert np.square(decoded("b.mkv") - clean)[:, 1:].mean() < 1.02 * np.square(noisy - clean)[:, 1:].mean()


def test_key_frames_a_cover_and_a_second_track_stay(denoiser, capsys):
    Image.new("RGB", (16, 16)).save("cover.jpg")
    words = "-map 0 -map 0 -g 1 -pix_fmt yuv420p -attach cover.jpg -metadata:s:t mimetype=image/jpeg"
    run("ffmpeg", "-v", "error", *PICTURE, *words.split(), "a.mkv")
    denoiser()
    rawvid.denoise("a.mkv", "b.mkv")
    assert "video track 1 is copied, not denoised" in capsys.readouterr().err
    assert [packet.is_keyframe for packet in av.open("b.mkv").demux(video=0) if packet.size] == [True] * 8
    with av.open("b.mkv") as file:
        assert file.streams[2].disposition & av.stream.Disposition.attached_pic
        assert bytes(next(file.demux(video=2))) == Path("cover.jpg").read_bytes()


def test_a_palette_of_many_colours_becomes_rgb(denoiser):
    palette, indices = np.random.default_rng(0).integers(0, 255, (256, 4), "u1"), noise(2)[:, :48]
    palette[:, 0] = 255
    write_video("a.avi", "rawvideo", "pal8", [(frame, palette) for frame in indices])
    denoiser(lambda frame: frame + 1)
    rawvid.denoise("a.avi", "b.avi")
    np.testing.assert_array_equal(decoded("b.avi", format="rgb24"), palette[indices, 1:] + 1)


def test_an_avi_stored_from_the_bottom_up_stays_upright(denoiser):
    """As ImageJ writes them."""
    palette = np.column_stack([np.full(256, 255), *[np.arange(256)] * 3]).astype("u1")
    write_video("a.avi", "rawvideo", "pal8", [(frame, palette) for frame in noise(2)[:, :48]])
    Path("a.avi").write_bytes(
        Path("a.avi").read_bytes().replace(struct.pack("<ii", 64, -48), struct.pack("<ii", 64, 48))
    )
    denoiser()
    rawvid.denoise("a.avi", "b.avi", cfa="none")
    np.testing.assert_array_equal(np.array(decoded("b.avi", format="rgb24"))[..., 0], noise(2)[:, 47::-1])


def test_reading_ahead_and_coming_back_decodes_each_frame_only_a_few_times(monkeypatch):
    write_video("a.mkv", "ffv1", "yuv420p", frames := noise(600))
    counted, plain = [], video_cursor.decoded_frames
    monkeypatch.setattr(video_cursor, "decoded_frames", lambda path: (counted.append(1) or x for x in plain(path)))
    cursor = video_cursor.Cursor(Path("a.mkv"), lambda frame: frame.to_ndarray())
    for start in range(0, 540, 30):
        for index in [*range(start + 30, start + 90), *range(start, start + 30)]:
            np.testing.assert_array_equal(cursor(index), frames[index])
    assert len(counted) <= 4 * 600
