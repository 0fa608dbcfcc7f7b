"""DNG and camera makers' raw files."""

from pathlib import Path

import numpy as np
import pytest
import rawpy
import tifffile
from footage import record
from independent import exif, run
from raw_files import fractions, read_dng, write_dng, write_nef

import rawvid
from rawvid import RawvidError

PIXEL_STORAGE = ("Offset", "ByteCounts")


def mosaic(cfa="GRBG"):
    return record(1, (64, 96), cfa)[0][0]


def developed(path):
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(use_camera_wb=True, no_auto_bright=True, half_size=True).astype(int)


def test_the_denoiser_sees_one_black_level_and_the_file_keeps_its_own(denoiser):
    rows, columns, cell = np.tile([6, -6, 0], 20), np.linspace(-4, 4, 91), np.array([[63.75, 70.5], [58.25, 63.5]])
    black = np.tile(cell, (30, 46))[:, :91] + rows[:, None] + columns
    whole = np.full((64, 96), 7, np.uint16)
    whole[3:63, 1:92] = (black + 100).round()
    tags = [(50829, "I", 4, (3, 1, 63, 92)), fractions(50715, columns, "2i"), fractions(50716, rows, "2i")]
    write_dng("a.dng", whole, black=cell.ravel(), tags=tags)
    found = rawvid.inspect("a.dng")
    assert (found["height"], found["width"], found["cfa"], found["black"]) == (60, 91, "GRBG", pytest.approx(64))
    clips = denoiser(lambda frame: np.full_like(frame, frame.mean()))
    rawvid.denoise("a.dng", "b.dng", as_float=True)
    np.testing.assert_allclose(*clips.values(), 164, atol=0.51)
    np.testing.assert_allclose(read_dng("b.dng")[3:63, 1:92], black + 100, atol=0.05)
    assert (read_dng("b.dng")[:3] == 7).all()


def test_long_tables_of_black_levels_are_read_whole(denoiser):
    rows = np.arange(1100) % 5
    write_dng("a.dng", np.repeat(100 + rows[:, None], 24, 1).astype("u2"), tags=[fractions(50716, rows, "2i")])
    clips = denoiser()
    rawvid.denoise("a.dng", "out")
    np.testing.assert_allclose(*clips.values(), 102)


def test_a_linearisation_table_is_applied_and_kept(denoiser):
    table, codes = (np.arange(256) ** 2 // 64).astype("u2"), np.tile(np.arange(100, 196, dtype="u2"), (64, 1))
    write_dng("a.dng", codes, tags=[(50712, "H", 256, table)])
    clips = denoiser(lambda frame: frame + 2)
    rawvid.denoise("a.dng", "b.dng")
    np.testing.assert_array_equal(*clips.values(), table[codes][None])
    with rawpy.imread("b.dng") as raw:
        assert np.mean(raw.raw_image.astype(int) - table[codes]) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("storage", "as_float"), [("packed", False), ("jpeg", False), ("jpeg", True)])
def test_exiftool_finds_every_tag_again_and_rawtherapee_the_colours(denoiser, storage, as_float):
    frame = np.tile(mosaic(), (6, 4))  # RawTherapee opens no file under 100 kB
    write_dng("a.dng", frame, storage=storage, tags=[(51081, "s", 0, "A001"), (51043, "B", 8, bytes(8))])
    tags = "-LensModel=50 mm", "-DateTimeOriginal=2020:01:02 03:04:05", "-GPSLatitude=12.5", "-XMP:Rating=4"
    run("exiftool", "-m", "-overwrite_original", *tags, "-IFD0:RawImageDigest=0123456789abcdef", "a.dng")
    denoiser(lambda frame: frame ^ 1)
    rawvid.denoise("a.dng", "b.dng", as_float=as_float)
    floats = ("BitsPerSample", "SampleFormat", "Compression", "DNGBackwardVersion", "WhiteLevel") * as_float
    before, after = exif("a.dng", "b.dng", ignoring=PIXEL_STORAGE + floats)
    assert before.pop("IFD0:RawImageDigest")
    assert after == before
    assert after["ExifIFD:LensModel"] == "50 mm"
    np.testing.assert_allclose(developed("b.dng").mean((0, 1)), developed("a.dng").mean((0, 1)), atol=1.5)
    if storage == "jpeg" and not as_float:
        run("rawtherapee-cli", "-q", "-t", "-b8", "-c", "a.dng", "b.dng")
        assert np.abs(tifffile.imread("a.tif").astype(int) - tifffile.imread("b.tif")).mean() < 1.5


def test_the_real_dng_changes_in_its_active_pixels_alone(denoiser, real_data):
    denoiser(lambda frame: frame ^ 1)
    (out,) = rawvid.denoise(source := real_data / "dng/colorchart.dng", "out")["files"]
    with rawpy.imread(str(source)) as before, rawpy.imread(out) as after:
        before.raw_image_visible[:] ^= 1
        np.testing.assert_array_equal(after.raw_image, before.raw_image)
    assert Path(out).read_bytes()[:1536] == source.read_bytes()[:1536]


def test_each_dng_keeps_its_own_levels_and_a_clip_has_one_pattern(denoiser):
    denoiser()
    Path("in").mkdir()
    for number in range(2):
        write_dng(f"in/{number}.dng", mosaic(), white=1023 + 500 * number)
    assert [rawpy.imread(path).white_level for path in rawvid.denoise("in", "out")["files"]] == [1023, 1523]
    write_dng("in/2.dng", mosaic(), (0, 1, 1, 2))
    with pytest.raises(RawvidError, match=r"2\.dng: is RGGB, but its clip begins as GRBG"):
        rawvid.denoise("in", "mixed")


def test_raw_is_known_by_its_content_and_other_files_are_passed_over(denoiser):
    denoiser()
    Path("in").mkdir()
    write_dng("in/a.erf", mosaic())
    write_nef("in/b.raw", mosaic("RGGB"))
    for name in ("notes.txt", "sound.wav", "table.bin"):
        Path("in", name).write_bytes(b"no picture" * 100)
    assert rawvid.denoise("in", "out")["files"] == ["out/a.dng", "out/b.dng"]


@pytest.mark.parametrize("model", ["D610", "Unheard-of"])
def test_a_makers_raw_keeps_its_white_colours_and_exif_with_or_without_a_matrix(denoiser, model):
    write_nef("a.nef", mosaic("RGGB") * 12, model)
    run("exiftool", "-m", "-overwrite_original", "-ExifIFD:ISO=6400", "-LensModel=50 mm", "-GPSLatitude=12.5", "a.nef")
    denoiser()
    rawvid.denoise("a.nef", "a.dng")
    (tags,) = exif("a.dng")
    expected = {"IFD0:Artist": "Somebody", "ExifIFD:ISO": 6400, "ExifIFD:LensModel": "50 mm", "GPS:GPSLatitude": 12.5}
    assert {key: tags[key] for key in expected} == expected
    assert np.linalg.det(np.array(tags["IFD0:ColorMatrix1"].split(), float).reshape(3, 3)) > 0.1
    with rawpy.imread("a.nef") as before, rawpy.imread("a.dng") as after:
        white = min(before.camera_white_level_per_channel)
        assert after.white_level == white < before.white_level
        options = {"no_auto_bright": True, "half_size": True, "user_sat": white}
        daylight = [raw.postprocess(**options).astype(int) for raw in (before, after)]
    assert np.abs(daylight[0] - daylight[1]).max() <= 2
