import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Trainer
from torch.utils.data import default_collate

from rawvid import Needs
from rawvid.datamodules.pipeline import motion
from rawvid.datamodules.pipeline.crops import CropDataset, StepSampler
from rawvid.datamodules.pipeline.store import FrameStore, write_clip
from rawvid.datamodules.reds import REDSUnprocessed
from rawvid.datamodules.sidd_static import SIDDStatic
from rawvid.losses.mf2f import MF2F
from rawvid.models.module import Denoiser
from rawvid.models.udvd import UDVD
from rawvid.sensor.bayer import PATTERNS, mosaic
from rawvid.sensor.description import Sensor
from rawvid.sensor.warp import warp


def store_of(folder, frames, sensor):
    write_clip(folder, 0, "clip", sensor, (("made up", frame.numpy()) for frame in frames))
    return FrameStore(folder, 1)


@pytest.mark.parametrize("source", PATTERNS)
@pytest.mark.parametrize("target", PATTERNS)
def test_crops_and_flips_land_on_the_wanted_pattern(tmp_path, source, target):
    colours = torch.tensor([1.0, 2, 3]).view(3, 1, 1)
    frames = [mosaic(colours.expand(3, 17, 22), source) + 10 * t for t in range(7)]
    windows = CropDataset(store_of(tmp_path, frames, Sensor(source)), None, None, (-2, 0, 1), (2, 1), target, 16, 0)
    centres = set()
    for index in range(40):
        crop = windows[index]["inputs"]
        assert (crop % 10 == mosaic(colours.expand(3, 16, 16), target)).all()
        before, centre, after = (crop[:, 0, 0, 0] // 10).tolist()
        assert (before, after) == (centre - 2, centre + 1)
        centres.add(centre)
    assert centres == {2, 3, 4, 5}


def test_flow_is_flipped_with_the_frames(tmp_path):
    scene = torch.rand(1, 40, 40)
    frames = store_of(tmp_path / "a", [scene[:, 4:36, 4:36], scene[:, 6:38, 1:33]], Sensor())
    motion = store_of(tmp_path / "b", [torch.tensor([3.0, -2, 1]).view(3, 1, 1).expand(3, 16, 16)], Sensor(channels=3))
    windows = CropDataset(frames, None, motion, (-1, 0), (1, 0), None, 16, 0)
    batch = default_collate([windows[index] for index in range(24)])
    warped, inside = warp(batch["inputs"][:, 1], batch["flow"])
    assert len(batch["flow"][:, :, 0, 0].unique(dim=0)) == 4
    torch.testing.assert_close(warped[inside], batch["inputs"][:, 0][inside], atol=1e-4, rtol=0)
    assert torch.equal(pickle.loads(pickle.dumps(windows))[5]["inputs"], batch["inputs"][5])


@given(st.integers(0, 9), st.integers(1, 5), st.integers(1, 3), st.integers(1, 4))
def test_ranks_share_each_global_batch_exactly(first, steps, share, world):
    ranks = [list(StepSampler(lambda: first, steps, share * world, rank, world)) for rank in range(world)]
    merged = np.concatenate(np.reshape(ranks, (world, steps, share)), 1)
    assert merged.ravel().tolist() == list(range(first * share * world, (first + steps) * share * world))


def test_synthetic_batches_imitate_the_camera_and_depend_on_the_index_alone(sample, storage):
    camera = SIDDStatic(sample, storage=storage)
    data = REDSUnprocessed(sample, storage=storage).serving(Needs(clean=True, noise_model=True), like=camera)
    data.prepare_data()
    windows = data.feed.windows(32, 0)
    batch, alone = (data.feed.assemble(default_collate([windows[n] for n in ns])) for ns in (range(64), [7]))
    assert batch.cfa == "BGGR"
    assert torch.equal(batch.noisy[7], alone.noisy[0])
    standard = (batch.frame(0) - batch.clean) / batch.noise_model.variance(batch.clean).sqrt()
    assert standard[standard.isfinite()].std() == pytest.approx(1, rel=0.02)
    assert batch.clean.quantile(0.99) == pytest.approx(data.feed.ranges[1].result()[1], rel=0.25)


def test_a_datamodule_works_in_a_users_own_trainer_with_any_workers(sample, storage):
    def train(workers):
        torch.manual_seed(0)
        model = Denoiser(UDVD(width=0.1), MF2F())
        settings = {"crop": 16, "batch": 2, "steps_per_epoch": 2, "flow": "dis", "workers": workers}
        trainer = Trainer(accelerator="cpu", max_steps=4, logger=False, enable_checkpointing=False)
        trainer.fit(model, SIDDStatic(sample, storage=storage).serving(MF2F.needs, **settings))
        assert trainer.callback_metrics["val/psnr"] > 10
        return model.state_dict()

    torch.testing.assert_close(train(0), train(1), rtol=0, atol=0)


def test_flow_for_some_frames_is_the_flow_of_those_frames(sample, storage, monkeypatch):
    monkeypatch.setattr(motion, "_ALWAYS_AFFORDABLE", 1)
    camera = SIDDStatic(sample, storage=storage)
    needs = Needs(offsets=(-1, 0), flow_from=-1)
    every, some = (camera.serving(needs, flow="dis", pixels=pixels) for pixels in (None, 30_000))
    every.prepare_data(), some.prepare_data()
    assert (every.feed.motion.lengths[0], some.feed.motion.lengths[0]) == (8, 3)
    torch.testing.assert_close(some.feed.motion.open().read(0, range(3)), every.feed.motion.open().read(0, [0, 3, 6]))
    windows, noisy = some.feed.windows(38, 0), camera.store("train", "noisy").open()
    windows.inputs.read = lambda clip, frames, *spans: centres.add(frames[1]) or noisy.read(clip, frames, *spans)
    centres = set()
    for index in range(30):
        windows[index]
    assert centres == {1, 4, 7}
