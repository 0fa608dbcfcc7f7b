"""Generated files of every format, through a denoiser that changes nothing and one that does."""

import tempfile
from pathlib import Path

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from raw_files import fractions, read_dng, write_dng, write_nef

import rawvid

quickly = settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
sizes = st.tuples(st.integers(33, 44), st.integers(33, 44))
seeds = st.integers(0, 2**16)
texts = st.text("abcXYZ 019", min_size=1, max_size=12).map(lambda text: f"a{text}z")


@pytest.fixture(params=[0, 1], ids=["unchanged", "plus one"])
def step(request, denoiser):
    """Adding one shows that the output is not just a copy."""
    denoiser(lambda frame: frame + request.param)
    return request.param


def values(seed, shape, dtype="u2"):
    return np.random.default_rng(seed).integers(1, 120 if np.dtype(dtype).itemsize == 1 else 1000, shape).astype(dtype)


def through(name, write, **camera):
    path = Path(tempfile.mkdtemp(dir="."), name)
    write(path)
    (out,) = rawvid.denoise(path, path.parent / "out", **camera)["files"]
    return path, Path(out)


def pillow_tags(path):
    """Of each page. Pillow shares no code with tifffile."""
    with Image.open(path) as picture:
        pages = [picture.seek(page) or dict(picture.tag_v2) for page in range(picture.n_frames)]
    return [{code: value for code, value in tags.items() if code not in (273, 279, 324, 325)} for tags in pages]


@pytest.mark.filterwarnings("ignore:Overlapping tag data")  # in tifffile's own stacks
@quickly
@given(
    seed=seeds,
    size=sizes,
    lead=st.sampled_from([("", ()), ("T", (3,)), ("TC", (2, 2)), ("TZC", (2, 2, 3))]),
    kind=st.sampled_from(["imagej", "ome", "shaped"]),
    dtype=st.sampled_from(["u1", "u2", "f4"]),
    storage=st.sampled_from(
        [{}, {"rowsperstrip": 5}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}, {"byteorder": ">"}]
    ),
    artist=texts,
)
def test_tiff(step, seed, size, lead, kind, dtype, storage, artist):
    stack = values(seed, (*lead[1], *size), dtype)
    options = {"photometric": "minisblack", "resolution": (4.5, 3), "extratags": [(315, "s", 0, artist)], **storage}
    options |= {"imagej": kind == "imagej", "ome": kind == "ome", "metadata": {"axes": f"{lead[0]}YX", "unit": "um"}}
    before, after = through("a.tif", lambda path: tifffile.imwrite(path, stack, **options), cfa="none")
    np.testing.assert_array_equal(tifffile.imread(after), stack + step, strict=True)
    assert pillow_tags(after) == pillow_tags(before)
    if not step and "compression" not in storage:
        assert after.read_bytes() == before.read_bytes()


@quickly
@given(seed=seeds, size=sizes, planes=st.sampled_from([1, 3, 4]), dtype=st.sampled_from(["u1", "u2"]), text=texts)
def test_png(step, seed, size, planes, dtype, text):
    picture = values(seed, (*size, planes), dtype).squeeze()

    def write(path):
        content = imagecodecs.png_encode(picture)
        with path.open("wb") as file:
            file.write(content[:33])
            PngImagePlugin.putchunk(file, b"tEXt", b"Title\0" + text.encode())
            PngImagePlugin.putchunk(file, b"gAMA", (45455).to_bytes(4))
            file.write(content[33:])

    _, after = through("a.png", write, **({"cfa": "GBRG", "black": 0, "white": 1023} if planes != 3 else {}))
    np.testing.assert_array_equal(imagecodecs.imread(after), picture + step, strict=True)
    with Image.open(after) as found:
        assert found.info == {"Title": text, "gamma": 0.45455}


@quickly
@given(
    seed=seeds,
    size=sizes,
    axes=st.sampled_from(["YX", "TYX", "TYXS", "TSYX", "YXT", "CTYX", "TYXC", "TBYX", "YXB"]),
    dtype=st.sampled_from(["u1", "<u2", ">u2", "i2", "u4", "f4", "f8"]),
    hdf5=st.booleans(),
)
def test_arrays(step, seed, size, axes, dtype, hdf5):
    lengths = {"Y": size[0], "X": size[1], "T": 3, "S": 3, "C": 2, "B": 4}
    stack = values(seed, [lengths[letter] for letter in axes], dtype)
    camera = {"axes": axes, "cfa": "RGBG" if "B" in axes else "none", "black": 0, "white": 1023}

    def write_hdf5(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("a/b", data=stack, compression="lzf", chunks=(2,) * stack.ndim).attrs["unit"] = "DN"
            file["times"] = [1, 2]

    if hdf5:
        with h5py.File(through("a.h5", write_hdf5, **camera)[1]) as file:
            found, array = file["a/b"][()], file["a/b"]
            assert (array.compression, array.chunks[0], array.attrs["unit"], file["times"][1]) == ("lzf", 2, "DN", 2)
    else:
        found = np.load(through("a.npy", lambda path: np.save(path, np.asfortranarray(stack)), **camera)[1])
    np.testing.assert_array_equal(found, (stack + step).astype(dtype), strict=True)


@quickly
@given(seed=seeds, size=sizes, count=st.integers(1, 3), dtype=st.sampled_from(["u1", "<u2", ">u2"]))
def test_dumps(step, seed, size, count, dtype):
    stack = values(seed, (count, *size), dtype)
    _, after = through("a.raw", stack.tofile, cfa="none", size=f"{size[1]}x{size[0]}", dtype=dtype)
    assert after.read_bytes() == (stack + step).astype(dtype).tobytes()


@quickly
@given(
    seed=seeds,
    size=sizes,
    corner=st.tuples(st.integers(0, 3), st.integers(0, 3)),
    pattern=st.sampled_from([(), (0, 1, 1, 2), (1, 2, 0, 1)]),
    black=st.sampled_from([(64,), (63.75, 64.5, 64.25, 60)]),
    storage=st.sampled_from(["plain", "strips", "packed", "jpeg"]),
    order=st.sampled_from("<>"),
)
def test_dng(step, seed, size, corner, pattern, black, storage, order):
    whole = values(seed, (size[0] + 4, size[1] + 4))
    tags = [(50829, "I", 4, (*corner, corner[0] + size[0], corner[1] + size[1])), (51081, "s", 0, "A001")]
    tags.append(fractions(50716, np.linspace(-3, 3, size[0]), "2i"))
    before, after = through("a.dng", lambda path: write_dng(path, whole, pattern, 1023, black, tags, storage, order))
    whole[corner[0] :, corner[1] :][: size[0], : size[1]] += step
    np.testing.assert_array_equal(read_dng(after), whole, strict=True)
    with rawpy.imread(str(after)) as raw:
        np.testing.assert_array_equal(raw.raw_image.squeeze(), whole)
    directories = []
    for path in (before, after):
        with path.open("rb") as file:
            (first := Image.Exif()).load_from_fp(file)
            directories.append(dict(first))
    assert directories[0] == directories[1]


@settings(quickly, max_examples=3)
@given(seed=seeds, suffix=st.sampled_from([".NEF", ".tif", ".other"]))
def test_camera_raw(step, seed, suffix):
    mosaic = values(seed, (64, 96))
    _, after = through(f"a{suffix}", lambda path: write_nef(path, mosaic, "Unheard-of"))
    assert after.name == "a.dng"
    with rawpy.imread(str(after)) as raw:
        np.testing.assert_array_equal(raw.raw_image_visible, mosaic + step)


LOSSLESS = [
    *(("mkv", "ffv1", pixels) for pixels in ("yuv420p", "yuv422p10le", "gray12le", "gbrp10le", "bgr0", "yuva444p")),
    *(("avi", "rawvideo", pixels) for pixels in ("bgr24", "gray", "yuyv422", "nv12")),
    *(("mov", "png", pixels) for pixels in ("rgb48be", "rgba", "gray16be")),
    ("avi", "huffyuv", "yuv422p"),
    ("mp4", "libx264", "yuv420p"),
    ("mov", "rawvideo", "uyvy422"),
]


@pytest.mark.parametrize(("suffix", "codec", "pixels"), LOSSLESS)
@settings(quickly, max_examples=2)
@given(seed=seeds, size=sizes, title=texts)
def test_video(denoiser, suffix, codec, pixels, seed, size, title):
    def write(path):
        with av.open(path, "w") as file:
            file.metadata["title"] = title
            stream = file.add_stream(codec, 24, {"qp": "0"} if codec == "libx264" else {})
            stream.codec_context.height, stream.codec_context.width = size[0] // 4 * 4, size[1] // 4 * 4
            stream.codec_context.pix_fmt = pixels
            for frame in np.random.default_rng(seed).integers(0, 256, (3, *size, 4), "u1"):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgba")))
            file.mux(stream.encode())

    def contents(path):
        with av.open(path) as file:
            frames, coding = list(file.decode(video=0)), file.streams.video[0].codec_context
            facts = file.metadata["title"], coding.name, coding.codec_tag, coding.pix_fmt, [x.time for x in frames]
            raw = av.CodecContext.create("rawvideo", "w")
            raw.width, raw.height, raw.pix_fmt, raw.time_base = (
                coding.width,
                coding.height,
                coding.pix_fmt,
                frames[0].time_base,
            )
            return facts, [bytes(packet) for frame in frames for packet in raw.encode(frame)]

    denoiser()
    before, after = map(contents, through(f"a.{suffix}", write, cfa="none"))
    assert after == before
    denoiser(lambda frame: frame ^ 1)
    before, after = through(f"a.{suffix}", write, cfa="none")
    assert contents(after)[1] != contents(before)[1]
    assert contents(rawvid.denoise(after, after.parent / "again", cfa="none")["files"][0]) == contents(before)
