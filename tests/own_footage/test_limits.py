"""Too little disk or memory, damaged notes, and settings that unfold without end."""

import resource
from contextlib import contextmanager
from pathlib import Path

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from footage import CAMERA, FLAGS, read, record, save

import rawvid
from rawvid import RawvidError
from rawvid.cli import main


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def write_hdf5(path, stack):
    with h5py.File(path, "w") as file:
        file["frames"] = stack


def write_video(path, stack):
    with av.open(path, "w") as file:
        stream = file.add_stream("rawvideo", 25, width=64, height=48, pix_fmt="gray")
        for frame in stack:
            file.mux(stream.encode(av.VideoFrame.from_ndarray((frame // 4).astype("u1"), "gray")))


@pytest.mark.parametrize(
    ("name", "write", "room"),
    [
        ("a.tif", lambda path, stack: tifffile.imwrite(path, stack, photometric="minisblack"), 2000),
        ("a.npy", np.save, 10_000),
        ("a.h5", write_hdf5, 10_000),
        ("a.png", lambda path, stack: imagecodecs.imwrite(path, stack[0]), 2000),
        ("a.avi", write_video, 2000),
    ],
)
def test_a_full_disk_is_named_with_the_file(name, write, room, capsys):
    write(name, record()[0])
    with limited(resource.RLIMIT_FSIZE, room):
        code = main(["denoise", name, "out", "--cfa", "none"])
    assert code == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"rawvid: out/{name}: the disk is full")
    assert [path.name for path in Path("out").iterdir()] == [".rawvid"]


def test_a_frame_that_cannot_fit_in_memory_is_refused_unread():
    tifffile.imwrite("a.tif", shape=(15_000, 15_000), dtype="u1")  # a sparse file
    with (
        limited(resource.RLIMIT_DATA, 8 * 10**9),
        pytest.raises(RawvidError, match=r"a\.tif: .* needs 67.5 GB of memory"),
    ):
        rawvid.denoise("a.tif", "out", cfa="none")


@pytest.mark.parametrize("content", ['{"0.tif": ["', "[]", '{"0.tif": 3}', None])
def test_damaged_notes_do_not_block_overwriting(content, capsys):
    save(record(1)[0])
    expected = read(rawvid.denoise("in", "in/out", **CAMERA)["files"])
    if content is None:
        Path("in/out/.rawvid").rename("elsewhere")
    Path("in/out/.rawvid/outputs.json" if content else "in/out/.rawvid").write_text(content or "a file")
    assert main(["denoise", "in", "in/out", *FLAGS]) == 1
    assert ".rawvid: is damaged" in capsys.readouterr().err
    assert main(["denoise", "in", "in/out", *FLAGS, "--overwrite", "--checkpoint", "starter"]) == 0
    np.testing.assert_array_equal(read(Path("in/out").rglob("*.tif")), expected)


@pytest.mark.parametrize("words", [["exp1", "train.steps=&a [*a]"], ["a.yaml"]])
def test_an_alias_that_holds_itself_gets_one_message(words, capsys):
    Path("a.yaml").write_text(
        "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
    )
    assert main(["run", *words, "--dry-run"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "aliases" in line


def test_includes_that_multiply_get_one_message(capsys):
    for number in range(40):
        Path(f"{number}.yaml").write_text(f"include: [{number + 1}.yaml, {number + 1}.yaml]\n")
    Path("40.yaml").write_text("seeds: [0]\n")
    assert main(["run", "0.yaml", "--dry-run"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("rawvid: 0.yaml: includes over 100 files")


@pytest.mark.parametrize("setting", ["out", "cache"])
def test_a_line_break_never_reaches_slurm(smoke, setting):
    with pytest.raises(RawvidError, match="line break"):
        smoke("exp1", **{"slurm.enabled": True, setting: "two\nlines"})
    assert not list(Path().glob("two*"))
