import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Trainer
from torch.utils.data import default_collate

from rawvid import Needs
from rawvid.datamodules.footage import Footage
from rawvid.datamodules.frames import Clip, Frames, read_image
from rawvid.datamodules.pipeline.crops import CropDataset
from rawvid.datamodules.pipeline.motion import Motion, flow_stride
from rawvid.datamodules.pipeline.prepared import PreparedFootage
from rawvid.datamodules.pipeline.samplers import StepSampler
from rawvid.datamodules.pipeline.store import FrameStore, write_clip
from rawvid.datamodules.reds import REDSUnprocessed
from rawvid.datamodules.sample.scenes import dead_leaves
from rawvid.datamodules.sidd_static import SIDDStatic
from rawvid.losses.mf2f import MF2F
from rawvid.models.module import Denoiser
from rawvid.models.udvd import UDVD
from rawvid.sensor.bayer import PATTERNS, mosaic
from rawvid.sensor.description import Sensor
from rawvid.sensor.warp import warp
from rawvid.stage import complete


def store_of(folder, frames, sensor):
    write_clip(folder, 0, "clip", sensor, (("made up", frame.numpy()) for frame in frames))
    return FrameStore(folder, 1)


@pytest.mark.parametrize("source", PATTERNS)
@pytest.mark.parametrize("target", PATTERNS)
def test_crops_and_flips_land_on_the_wanted_pattern(tmp_path, source, target):
    colours = torch.tensor([1.0, 2, 3]).view(3, 1, 1)
    frames = [mosaic(colours.expand(3, 17, 22), source) + 10 * t for t in range(7)]
    windows = CropDataset(store_of(tmp_path, frames, Sensor(source)), Needs((-2, 0, 1)), 5, target, 16, 0)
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
    windows = CropDataset(frames, Needs((-1, 0), flow_from=-1), 5, None, 16, 0, motions=[motion])
    batch = default_collate([windows[index] for index in range(24)])
    warped, inside = warp(batch["inputs"][:, 1], flow := batch["motion"][:, 0, :2])
    assert len(flow[:, :, 0, 0].unique(dim=0)) == 4
    torch.testing.assert_close(warped[inside], batch["inputs"][:, 0][inside], atol=1e-4, rtol=0)
    assert torch.equal(pickle.loads(pickle.dumps(windows))[5]["inputs"], batch["inputs"][5])


@given(st.integers(0, 9), st.integers(1, 5), st.integers(1, 3), st.integers(1, 4))
def test_ranks_share_each_global_batch_exactly(first, steps, share, world):
    ranks = [list(StepSampler(lambda: first, steps, share * world, rank, world)) for rank in range(world)]
    merged = np.concatenate(np.reshape(ranks, (world, steps, share)), 1)
    assert merged.ravel().tolist() == list(range(first * share * world, (first + steps) * share * world))


def test_synthetic_batches_imitate_the_camera_and_depend_on_the_index_alone(sample, storage):
    data = REDSUnprocessed(sample).serving(
        Needs(clean=True, noise_model=True), like=SIDDStatic(sample), storage=storage
    )
    data.prepare_data()
    windows = data.training_batches.crops(32, 0)
    batch, alone = (
        data.training_batches.assemble(default_collate([windows[n] for n in ns])) for ns in (range(64), [7])
    )
    assert batch.cfa == "BGGR"
    assert torch.equal(batch.noisy[7], alone.noisy[0])
    standard = (batch.frame(0) - batch.clean) / batch.noise_model.variance(batch.clean).sqrt()
    assert standard[standard.isfinite()].std() == pytest.approx(1, rel=0.02)
    assert batch.clean.quantile(0.99) == pytest.approx(data.training_batches.ranges[1].result()[1], rel=0.25)


def test_a_datamodule_works_in_a_users_own_trainer_with_any_workers(sample, storage):
    def train(workers):
        torch.manual_seed(0)
        model = Denoiser(UDVD(width=0.1), MF2F())
        settings = {"crop": 16, "batch": 2, "steps_per_epoch": 2, "flow": "dis", "workers": workers}
        trainer = Trainer(accelerator="cpu", max_steps=4, logger=False, enable_checkpointing=False)
        trainer.fit(model, SIDDStatic(sample).serving(MF2F.needs, storage=storage, **settings))
        assert trainer.callback_metrics["val/psnr"] > 10
        return model.state_dict()

    torch.testing.assert_close(train(0), train(1), rtol=0, atol=0)


def test_flow_for_some_frames_is_the_flow_of_those_frames(sample, storage):
    assert [flow_stride(available, 2**30) for available in (2**20, 2**30, 13 * 2**30)] == [1, 1, 13]
    noisy = PreparedFootage(SIDDStatic(sample), storage).store("train", "noisy")
    every, some = (Motion(noisy, "SIDD", -1, (1, 0), "dis", stride) for stride in (1, 3))
    complete([noisy, every, some])
    assert (every.lengths[0], some.lengths[0]) == (8, 3)
    torch.testing.assert_close(some.open().read(0, range(3)), every.open().read(0, [0, 3, 6]))


def test_with_a_stride_each_crop_gets_the_flow_of_its_own_frame(tmp_path):
    frames = store_of(tmp_path / "a", torch.arange(9.0).view(9, 1, 1, 1).expand(9, 1, 16, 16), Sensor())
    marks = torch.tensor([1.0, 4, 7]).view(3, 1, 1, 1).expand(3, 3, 8, 8)
    motion = store_of(tmp_path / "b", marks, Sensor(channels=3))
    crops = CropDataset(frames, Needs((-1, 0), flow_from=-1), 5, None, 16, 0, motions=[motion], stride=3)
    pairs = {(crops[n]["inputs"][1].max().item(), crops[n]["motion"][0, 2].max().item()) for n in range(30)}
    assert pairs == {(1, 1), (4, 4), (7, 7)}


def test_several_flows_and_targets_come_in_the_order_asked_for(tmp_path, storage):
    scene = torch.from_numpy(dead_leaves(np.random.default_rng(0), 128)[..., 1])
    for frame in range(3):
        np.save(tmp_path / f"{frame}.npy", scene[:96, 4 * frame : 4 * frame + 96])

    class Pan(Footage):
        def discover(self):
            frames = Frames(sorted(self.root.glob("*.npy")), Sensor(), read_image)
            return {"train": [Clip("pan", frames, frames)]}

    data = Pan(tmp_path).serving(Needs((1, 0, -1), clean=(1, -1), flow_from=(1, -1)), flow="dis", storage=storage)
    data.prepare_data()
    batch = data.training_batches.assemble(default_collate([data.training_batches.crops(48, 0)[n] for n in range(6)]))
    assert torch.equal(batch.clean, batch.frames(1, -1))
    for place, offset in enumerate((1, -1)):
        warped, inside = warp(batch.frame(0), batch.flow[:, place])
        kept, target = inside & (batch.mask[:, place] > 0), batch.frame(offset)
        assert (warped - target)[kept].abs().mean() < 0.1 * (batch.frame(0) - target).abs().mean()
