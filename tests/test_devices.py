"""What a GPU or another system would bring out, on the CPU."""

import ntpath
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import denoised, finish
from lightning.pytorch import Trainer
from simulated_device import META, simulated_device
from torch.utils.data import BatchSampler, DataLoader

from rawvid import Objective, accelerator, runtime
from rawvid.cli import main
from rawvid.datamodules import discovery
from rawvid.datamodules.module import FootageDataModule
from rawvid.datamodules.pipeline import store
from rawvid.datamodules.sidd_static import SIDDStatic
from rawvid.errors import RawvidError
from rawvid.losses.supervised import Supervised
from rawvid.models.backbone import Backbone
from rawvid.models.dncnn import DnCNN
from rawvid.models.inference import denoise_clip, made_up_clip
from rawvid.models.module import Denoiser
from rawvid.models.optimisation import build_optimizer
from rawvid.models.predictor import Predictor
from rawvid.models.preflight import made_up_batch
from rawvid.models.recipe import Recipe
from rawvid.models.tiling import side_within
from rawvid.plugins import Plugin, installed
from rawvid.sensor.description import Sensor

PAIRS = [(name, "udvd") for name in installed("objectives")] + [("cvf_sid", "plain_unet")]
PAIRS += [("supervised", name) for name in installed("backbones") if name != "udvd"]


def model_and_batch(objective, backbone):
    objective = Plugin(objective, Objective, "objectives")
    blind = objective.build().needs.blind_spot
    model = Recipe(Plugin(backbone, Backbone, "backbones"), objective, blind=blind, cfa="RGGB").build()
    return model, made_up_batch(model.needs, model.net.window, 1, "RGGB", 32, range(2))


@pytest.mark.parametrize(("objective", "backbone"), PAIRS)
def test_no_tensor_is_left_on_the_cpu(objective, backbone):
    model, batch = (x.to(META) for x in model_and_batch(objective, backbone))
    with simulated_device():
        sum(model.loss_terms(batch).values()).backward()
        build_optimizer(model, "muon", 1e-3).step()
        model.after_step(0.5)
        if objective == "supervised" or not model.predicts_plainly:
            (frame,) = denoise_clip(model.eval(), made_up_clip((1, 1, 32, 32), "RGGB"))
            assert frame.is_cpu
    assert any(parameter.grad is not None for parameter in model.net.parameters())


def test_the_simulated_device_notices_a_tensor_left_on_the_cpu():
    with simulated_device(), pytest.raises(AssertionError, match="left on the CPU"):
        torch.conv2d(torch.ones(1, 1, 4, 4, device=META), torch.ones(1, 1, 3, 3))


@pytest.mark.gpu
@pytest.mark.parametrize(("objective", "backbone"), PAIRS)
def test_a_gpu_gives_the_cpus_gradients(objective, backbone, monkeypatch):
    def drawn_on_the_cpu(seeds, x, draw):
        return torch.stack([draw(y.cpu(), torch.manual_seed(s)) for y, s in zip(x, seeds, strict=True)]).to(x.device)

    monkeypatch.setattr("rawvid.batch.per_sample", drawn_on_the_cpu)
    gradients = []
    for device in map(torch.device, ("cpu", "cuda")):
        model, batch = (x.to(device) for x in model_and_batch(objective, backbone))
        with runtime.session():
            sum(model.loss_terms(batch).values()).backward()
        gradients.append(torch.cat([x.grad.cpu().flatten() for x in model.parameters() if x.grad is not None]))
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("CUDA error: no kernel image is available for execution on the device\nmore", "whl/cu126"),
        ("The NVIDIA driver on your system is too old (found version 12040).", "CUDA_VISIBLE_DEVICES=-1"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "taken by another process"),
    ],
)
def test_a_gpu_that_cannot_run_a_kernel_gets_one_message(failure, remedy, monkeypatch, capsys):
    def fail():
        raise RuntimeError(failure)

    np.save("clip.npy", np.random.default_rng(0).integers(100, 200, (5, 64, 64), np.uint16))
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda._lazy_init", fail)
    accelerator.require_working_cuda.cache_clear()
    assert main(["denoise", "clip.npy", "out.npy", "--cfa", "RGGB", "--black", "0", "--white", "1023"]) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert failure.splitlines()[0] in message
    assert remedy in message
    assert not Path("out.npy").exists()


def test_apples_gpu_is_used_in_fp32_unless_it_is_hidden(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert (runtime.device().type, runtime.resolve_precision("auto")) == ("mps", "32")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert runtime.device().type == "cpu"


WITHOUT_UNIX = """
import os, signal, sys, numpy, torch
for name in ("SIGUSR2", "sigwaitinfo", "pthread_sigmask"):
    delattr(signal, name)
from rawvid import memory
from unittest import mock
with mock.patch("sys.platform", "win32"), mock.patch.dict(sys.modules, resource=None):
    import importlib
    importlib.reload(memory).require_memory(2**27, "It")
del os.sysconf, os.sched_getaffinity
from rawvid.cli import main
numpy.save("clip.npy", numpy.random.default_rng(0).poisson(300, (5, 64, 64)).astype("uint16"))
camera = ["--cfa", "RGGB", "--black", "0", "--white", "1023"]
assert main(["inspect", "clip.npy", *camera]) == main(["denoise", "clip.npy", "out.npy", *camera]) == 0
assert not [name for name in sys.modules if "lightning" in name]
assert main(["run", "exp2", "--profile=smoke", "--only=gold", "figures=false", "--data", sys.argv[1]]) == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="takes Linux's own calls away")
@pytest.mark.slow
def test_the_commands_need_none_of_the_calls_that_windows_lacks_and_only_run_needs_lightning(sample):
    assert "Gold standard" in finish([sys.executable, "-c", WITHOUT_UNIX, sample]).stdout


def test_a_datasets_layout_is_found_in_paths_with_backslashes(monkeypatch):
    walked = [(r"C:\data\DAVIS\480p\bear", [], ["00000.jpg"])]
    windows = SimpleNamespace(sep="\\", path=ntpath, walk=lambda *_, **__: walked)
    monkeypatch.setattr(discovery, "os", windows)
    assert [match[1] for _, match in discovery.find(Path(), r"480p/([^/]+)/\d+\.jpg")] == ["bear"]


@pytest.mark.parametrize("gigabytes", [4, 16, 80])
def test_a_tile_of_the_widest_udvd_fits_in_what_is_free(gigabytes):
    taken = 21e9 / (2176 * 1674) * (side_within(gigabytes * 10**9, 152) + 2 * 152) ** 2
    assert gigabytes * 1e9 / 4 < taken < gigabytes * 1e9 / 2


class Cramped(DnCNN):
    most = 10**9

    def forward(self, frames):
        if frames[0, 0, 0].numel() > self.most:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().forward(frames)


def test_tiles_are_halved_until_they_fit_and_give_the_same_frames():
    model, clip = Predictor(Cramped(1, 8, 3), Objective()), torch.rand(2, 1, 200, 300)
    whole = denoised(model, clip)
    model.net.most = 90**2
    torch.testing.assert_close(denoised(model, clip), whole)
    model.net.most = 100
    with pytest.raises(torch.OutOfMemoryError):
        denoised(model, clip)


def test_tiles_follow_the_devices_free_memory(monkeypatch):
    model, sides = Predictor(DnCNN(1, 8, 2), Objective()).to(META), []
    model.net.register_forward_pre_hook(lambda _, inputs: sides.append(max(inputs[0].shape[-2:])))
    with simulated_device():
        for free in (2**33, 2**29):
            monkeypatch.setattr(accelerator, "free_bytes", lambda _, free=free: free)
            list(denoise_clip(model, made_up_clip((1, 1, 400, 400), None)))
        monkeypatch.undo()
    assert sides[0] == 400
    assert len(sides) == 5


def test_open_clips_are_bounded_over_all_stores(tmp_path, monkeypatch):
    import h5py

    monkeypatch.setattr(store, "_MOST_OPEN_FILES", 4)
    monkeypatch.setattr(store, "_READING", type(store._READING)())
    for clip in range(5):
        store.write_clip(tmp_path, clip, "", Sensor(white=10), [("", np.full((1, 4, 4), clip, np.uint8))])
    stores, before = [store.FrameStore(tmp_path, 5) for _ in range(3)], len(h5py.h5f.get_obj_ids())
    for clip in [*range(5), 0, 3]:
        for frames in stores:
            assert frames.read(clip, [0]).mean().item() == pytest.approx(clip / 10)
    assert len(h5py.h5f.get_obj_ids()) - before <= 2 * 4  # a file and its dataset


def test_a_refused_loader_leaves_pytorch_as_it_was(sample, storage):
    data = FootageDataModule(SIDDStatic(sample), crop=4096, storage=storage)
    before = DataLoader.__init__, BatchSampler.__init__
    with pytest.raises(RawvidError, match="too small"):
        Trainer(max_steps=1, barebones=True).fit(Denoiser(DnCNN(1, 8, 2), Supervised()), data)
    assert (DataLoader.__init__, BatchSampler.__init__) == before
