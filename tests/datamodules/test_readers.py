import base64
import csv
import re
import shutil

import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from rawvid import RawvidError
from rawvid.datamodules.crvd import CRVD
from rawvid.datamodules.dnd import DND
from rawvid.datamodules.footage import Storage
from rawvid.datamodules.images import ImageFolder
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.datamodules.reds import REDSUnprocessed
from rawvid.datamodules.sample import writers as generated
from rawvid.datamodules.sidd_srgb import SIDDBlocks, SIDDSrgb
from rawvid.datamodules.sidd_static import SIDDStatic, read_white_balance
from rawvid.stage import complete


def stored(footage, split, stream):
    stage = footage.store(split, stream)
    complete([stage])
    return stage.open()


def contents(footage):
    return {
        (split, stream): stored(footage, split, stream).fingerprint
        for split in ("train", "val", "test")
        for stream in ("noisy", "clean")
        if footage.has(split, stream)
    }


LAYOUTS = [
    (REDSUnprocessed, "REDS", r"^train/train_orig/00(\d)", r"train_orig_part\1/train/train_orig/00\1"),
    (REDSUnprocessed, "REDS", r"^val/val_orig/00", "train/train_orig/24"),
    (REDSUnprocessed, "REDS", r"/0+(\d+)\.png", r"/\1.png"),
    (SIDDStatic, "SIDD", r"^0[01][^/]+/", ""),  # the numbers that SIDD itself has
    (SIDDStatic, "SIDD", r"^0[01][^/]+/([^/]+)/\d{4}_", r"\1/\1/"),
    (SIDDStatic, "SIDD", r"^([^/]+)/[^/]+/", r"Data/\1/"),
    (CRVD, "CRVD", r"^(\w+)/(scene\d+)/", r"\1/\1_\2/\2/"),
    (CRVD, "CRVD", r"^indoor_raw_\w+/", "CRVD_data/"),
    (SIDDSrgb, "SIDD_Medium_Srgb", r"/\d{4}_(NOISY|GT)", r"/\1"),
    (DND, "dnd_2017", "^", "dnd/"),
    (SIDDBlocks, "SIDD_Blocks", "^", "blocks/"),
]


@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize(("reader", "folder", "old", "new"), LAYOUTS)
def test_every_layout_gives_the_same_frames(sample, cache, tmp_path, storage, reader, folder, old, new, case):
    files = [path for path in (sample / folder).rglob("*") if path.is_file()]
    for path in files:
        moved = tmp_path / "my data/wrapper" / case(re.sub(old, new, path.relative_to(sample / folder).as_posix()))
        moved.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, moved)
        moved.with_name(f"._{moved.name}").write_text("a resource fork")
        moved.with_name(".DS_Store").touch()
    expected = contents(PreparedFootage(reader(sample), Storage(cache)))
    assert expected
    assert contents(PreparedFootage(reader(tmp_path / "my data"), storage)) == expected


def test_reds_takes_one_frame_in_three_at_120_fps_and_all_at_24(tmp_path):
    for kind, count in (("orig", 500), ("sharp", 100)):
        (folder := tmp_path / f"train/train_{kind}/000").mkdir(parents=True)
        for frame in range(count):
            (folder / f"{frame:08}.png").touch()
    fast, slow = (
        PreparedFootage(REDSUnprocessed(tmp_path, fps=fps)).clips("train")[0].clean.files for fps in (None, 24)
    )
    assert [int(path.stem) for path in fast] == list(range(0, 498, 3))
    assert len(slow) == 100


def test_sidd_splits_by_scene_and_undoes_matlabs_transpose(sample, storage):
    sidd = PreparedFootage(SIDDStatic(sample), storage)
    train, val, test = ([clip.name.split("_")[1] for clip in sidd.clips(split)] for split in ("train", "val", "test"))
    assert (len(train), len(val), len(set(test))) == (6, 1, 6)
    assert not set(train + val) & set(test)
    with h5py.File(sidd.clips("test")[0].clean.files[0]) as file:
        expected = file["x"][()].T
    np.testing.assert_array_equal(stored(sidd, "test", "clean").read(0, [0, 3])[:, 0], [expected, expected])


def test_real_sidd_metadata_gives_the_white_balance(real_data):
    gains = read_white_balance(real_data / "sidd/0001_METADATA_RAW_010.MAT")
    assert gains == pytest.approx((1 / 0.552734, 1, 1 / 0.484375), rel=1e-5)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.int32, np.float32])
def test_crvd_reads_frames_in_numeric_order_and_any_ground_truth_type(tmp_path, storage, dtype):
    names = [f"outdoor/scene1/iso3200/frame{n}.tiff" for n in range(12)]
    kinds = ("noisy0", "clean", "clean_and_slightly_denoised")
    names += [f"scene1/ISO3200/frame{n}_{kind}.tiff" for n in range(1, 8) for kind in kinds]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        value = 240 + int(re.findall(r"frame(\d+)", name)[0]) + 100 * ("slightly" in name)
        tifffile.imwrite(name, np.full((8, 8), value, dtype if "clean" in name else np.uint16))
    crvd = PreparedFootage(CRVD(tmp_path), storage)
    for split, stream, expected in (("train", "noisy", range(12)), ("test", "clean", range(101, 108))):
        values = stored(crvd, split, stream).read(0, range(len(expected)))[:, 0, 0, 0]
        np.testing.assert_allclose(values * 3855, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("reader", "folder", "victim", "number"),
    [
        (CRVD, "CRVD", "indoor_raw_noisy/scene3/ISO3200/frame7_noisy0.tiff", 7),
        (CRVD, "CRVD", "outdoor_raw_noisy/scene2/iso3200/frame0.tiff", 0),
        (SIDDStatic, "SIDD", "*/0087_NOISY_RAW/*_009.MAT", 9),
        (REDSUnprocessed, "REDS", "val/val_orig/001/00000003.png", 3),
        (REDSUnprocessed, "REDS", "train/train_orig/002/00000000.png", 0),
        (CRVD, "CRVD", "outdoor_raw_noisy/scene2/iso3200/frame8.tiff", 8),
    ],
)
def test_a_missing_frame_is_named(copy_of, reader, folder, victim, number):
    (path,) = (copy_of(folder) / folder).glob(victim)
    path.unlink()
    with pytest.raises(RawvidError, match=f"{path.parent}: frame {number} is missing"):
        PreparedFootage(reader("data")).clips("test")


def test_a_partial_download_neither_hides_a_whole_one_nor_moves_the_split(copy_of):
    data = copy_of("REDS", "SIDD")
    shutil.copytree(data / "REDS/train/train_orig", data / "REDS/train_sharp")
    for sequence in sorted(data.glob("REDS/*/*_orig/*"))[1:]:
        shutil.rmtree(sequence)
    assert len(PreparedFootage(REDSUnprocessed(data)).clips("train")) == 7
    whole = {split: {clip.name for clip in clips} for split, clips in SIDDStatic(data).found.items()}
    for instance in sorted(data.glob("SIDD/*"), reverse=True):
        shutil.rmtree(instance)
        assert all({clip.name for clip in clips} <= whole[split] for split, clips in SIDDStatic(data).found.items())


def test_sidd_ground_truth_is_the_middle_frames_or_each_frames_own(sample):
    middle, each = (
        PreparedFootage(SIDDStatic(sample, ground_truth=truth)).clips("train")[0] for truth in ("middle", "per_frame")
    )
    assert [file.stem for file in middle.clean.files] == ["0019_GT_RAW_005"]
    assert [file.stem for file in each.clean.files] == [f"0019_GT_RAW_00{frame}" for frame in range(1, 10)]


def test_the_sidd_stand_in_is_as_noisy_as_sidds_published_validation_blocks(sample):
    clips = [clip for clips in SIDDStatic(sample).found.values() for clip in clips]
    errors = [np.mean((clip.noisy.decode(0) - clip.clean.decode(0)) ** 2) for clip in clips]
    assert np.mean(-10 * np.log10(errors)) == pytest.approx(37.19, abs=0.5)


def test_no_test_photograph_is_trained_on():
    assert not set(generated.TEST_PHOTOS) & {*generated.SYNTHETIC_PHOTOS, *generated.CAMERA_PHOTOS}


def test_the_sidd_submission_round_trips(sample, storage, tmp_path):
    blocks = PreparedFootage(SIDDBlocks(sample, "benchmark"), storage)
    blocks.reader.submission(stored(blocks, "test", "noisy"), tmp_path)
    expected = scipy.io.loadmat(sample / "SIDD_Blocks/BenchmarkNoisyBlocksSrgb.mat")["BenchmarkNoisyBlocksSrgb"]
    rows = list(csv.DictReader((tmp_path / "SubmitSrgb.csv").read_text().splitlines()))
    assert [int(row["ID"]) for row in rows] == list(range(expected.shape[0] * expected.shape[1]))
    assert b"".join(base64.b64decode(row["BLOCK"]) for row in rows) == expected.tobytes()


def test_the_dnd_submission_round_trips(sample, storage, tmp_path):
    dnd = PreparedFootage(DND(sample), storage)
    dnd.reader.submission(stored(dnd, "test", "noisy"), tmp_path)
    with h5py.File(sample / "dnd_2017/images_srgb/0002.mat") as file:
        picture = file["InoisySRGB"][()].T
    written = scipy.io.loadmat(tmp_path / "0002.mat")
    first, second = written["Idenoised"][0]
    np.testing.assert_array_equal([first, second], [picture[:24, :24], picture[-24:, -24:]])
    assert (first.dtype, written["israw"].item(), written["eval_version"].item()) == (np.float32, 0, "1.0")


def test_pictures_pair_with_their_ground_truth_and_round_trip(tmp_path, storage):
    pictures = np.random.default_rng(0).integers(256, size=(2, 12, 14, 3), dtype=np.uint8)
    (tmp_path / "in").mkdir()
    for name, picture in zip(("NOISY_1.png", "gt_1.PNG"), pictures, strict=True):
        cv2.imwrite(f"in/{name}", picture)
    folder = PreparedFootage(ImageFolder("in"), storage)
    folder.reader.submission(stored(folder, "test", "clean"), tmp_path)
    np.testing.assert_array_equal(cv2.imread("NOISY_1.png"), pictures[1])


def test_sidd_drift_is_measured_and_instances_of_one_scene_are_known(copy_of):
    data = copy_of("SIDD")
    with h5py.File(next(data.glob("SIDD/0035*/*NOISY_RAW/*_009.MAT")), "r+") as file:
        file["x"][...] = np.pad(file["x"][2:], ((0, 2), (0, 0)), "reflect")
    sidd = SIDDStatic(data, test_scenes=[1, 2])
    remarks = {remark[:4]: remark for remark in sidd.remarks()}
    assert float(re.search(r"([\d.]+) pixels; .*per_frame", remarks["0035"])[1]) == pytest.approx(2, abs=0.4)
    assert "per_frame" not in remarks["0020"]
    assert [clip.scene for clip in sidd.found["test"]] == ["scene 1", "scene 1", "scene 2", "scene 2"]
