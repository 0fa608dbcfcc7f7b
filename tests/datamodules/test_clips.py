"""Clean clips in place of the downloads."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from footage import scene
from hypothesis import given
from hypothesis import strategies as st

import rawvid
from rawvid import RawvidError
from rawvid.datamodules.clips import StandIn, split_clips
from rawvid.datamodules.crvd import CRVD
from rawvid.datamodules.sidd_static import SIDDStatic


def write_clip(folder, frames=9, name="{}.png", size=(40, 48)):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate((scene(frames, size) * 255).astype(np.uint8)):
        cv2.imwrite(f"{folder}/{name.format(number)}", frame[..., ::-1])


def names(root):
    return {split: [clip.name for clip in clips] for split, clips in split_clips(Path(root)).items()}


@given(st.lists(st.tuples(st.sampled_from([4, 9]), st.booleans()), min_size=2, max_size=12))
def test_no_clip_is_in_two_splits_and_none_does_what_it_is_unfit_for(tmp_path_factory, kinds):
    root, lengths = tmp_path_factory.mktemp("clips"), {}
    for number, (length, lossy) in enumerate([(9, False), (9, False), *kinds]):
        (root / (name := f"{'lossy-' * lossy}{number}")).mkdir()
        for frame in range(lengths.setdefault(name, length)):
            (root / name / f"{frame}.png").touch()
    splits = names(root)
    listed = [name for split in splits.values() for name in split]
    assert len(listed) == len(set(listed))
    assert {name for name in lengths if "lossy" not in name} <= set(listed)
    assert all(lengths[name] == 9 for name in splits["train"])
    assert not any("lossy" in name for name in splits["test"] + splits["val"])


def test_folders_can_set_the_split_and_too_few_clips_are_refused():
    for name in ("Train/a", "Train/b", "wrapper/TEST/c", "val/d"):
        write_clip(f"clips/{name}", 3)
    assert names("clips") == {"train": ["Train/a", "Train/b"], "val": ["val/d"], "test": ["wrapper/TEST/c"]}
    write_clip("bare/train/a", 3), write_clip("bare/test", 3), write_clip("two/train/a", 3), write_clip("two/val/b", 3)
    assert (names("bare")["test"], names("two")["test"]) == (["test"], ["val/b"])
    with pytest.raises(RawvidError, match=r"holds 1 clip\(s\)"):
        names("clips/val")


def test_a_video_gives_what_its_frames_do_with_the_cameras_published_noise():
    write_clip("frames/a", size=(96, 128)), write_clip("frames/b", name="frame{}.PNG", size=(96, 128))
    write_clip("video/b", size=(96, 128))
    with av.open("video/a.mkv", "w") as file:
        stream = file.add_stream("ffv1", 25, width=128, height=96, pix_fmt="bgr0")
        for frame in (scene(9, (96, 128)) * 255).astype(np.uint8):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    (folder,), (video,) = (StandIn(CRVD(root, 12800)).found["test"] for root in ("frames", "video"))
    np.testing.assert_array_equal(folder.clean.decode(4), video.clean.decode(4))
    clean, noisy = folder.clean.decode(4), folder.noisy.decode(4)
    assert np.mean((noisy - clean) ** 2 / (26.586 * (clean - 240) + 484.54)) == pytest.approx(1, abs=0.05)
    assert StandIn(CRVD("frames")).found["train"][0].clean is None
    (still,) = StandIn(SIDDStatic("frames")).found["test"]
    errors = np.stack([still.noisy.decode(t) - still.clean.decode(0) for t in range(2)])
    assert np.mean(errors**2 / (1.7639e-3 * still.clean.decode(0) + 1.24e-5)) == pytest.approx(1, abs=0.07)
    assert abs(np.corrcoef(errors.reshape(2, -1))[0, 1]) < 0.05


@pytest.mark.slow
def test_clips_stand_in_for_every_raw_experiment_and_every_output_says_so(cache):
    write_clip("clips/a"), write_clip("clips/b", name="{:03}.jpg", size=(41, 47))
    Path("all.yaml").write_text("include: [table1, table2]\nrows: [exp1, exp2, iso3200]\n")
    settings = {"clips": "clips", "cache": cache, "only": "noisy,mf2f", "backbone.width": 0.06, "train.flow": "dis"}
    settings["figures"] = False
    results = rawvid.run("all.yaml", "smoke", **settings)
    assert not results["sample_data"]
    assert {sequence["name"] for row in results["rows"] for sequence in row["sequences"]} == {"a"}
    for output in ("table.md", "table.tex", "table.csv", "report.html"):
        assert "clean clips with simulated noise" in Path("runs/all/smoke-clips", output).read_text()
    checkpoint = Path("runs/all/smoke-clips", (row := results["rows"][-1])["checkpoint"])
    assert rawvid.evaluate(checkpoint, clips="clips", cache=cache)["rows"][1]["psnr"] == pytest.approx(row["psnr"])
    with pytest.raises(RawvidError, match="with --clips"):
        rawvid.evaluate(checkpoint)
    with pytest.raises(RawvidError, match="no dataset of cvf can be simulated"):
        rawvid.run("cvf", "smoke", clips="clips", cache=cache)
