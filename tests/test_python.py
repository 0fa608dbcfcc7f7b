"""The Python interface, as a notebook or a script uses it."""

import logging
import os
import signal
import sys
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchmetrics
from footage import CAMERA, read, record, save
from helpers import finish, trained
from lightning.pytorch.loggers import CSVLogger

import rawvid
import rawvid.benchmark.run  # its libraries add warning filters as they load
from rawvid import Objective, RawvidError, runtime
from rawvid.files import digest
from rawvid.live_hash import describe
from rawvid.models.udvd import UDVD
from rawvid.plugins import Plugin

SMALL = {"backbone.width": 0.06, "backbone.residual": True, "subset.clips": 1}
CELL = """
import rawvid
POWER = {power}
def distance(error):
    return error.abs().pow(POWER).mean()
class Mine(rawvid.Objective):
    def __init__(self, weight: float = 1.0):
        super().__init__()
        self.weight = weight
    def forward(self, net, batch):
        return {{"own": self.weight * distance(net(batch.noisy) - batch.frame({offset}))}}
"""


def notebook_class(power=2, offset=1):
    exec(CELL.format(power=power, offset=offset), namespace := {"__name__": "__main__"})
    return namespace["Mine"]


def test_an_array_gives_what_its_files_would():
    noisy, _ = record()
    expected = read(rawvid.denoise(save(noisy), "out", **CAMERA)["files"])
    np.testing.assert_array_equal(rawvid.denoise(noisy, **CAMERA), expected, strict=True)
    tensor = torch.from_numpy(noisy[0].astype(np.float32))
    assert (rawvid.denoise(tensor, **CAMERA).dtype, rawvid.denoise(tensor, **CAMERA).shape) == (
        tensor.dtype,
        tensor.shape,
    )
    assert rawvid.inspect(noisy, **CAMERA)["noise"] == rawvid.inspect("in", **CAMERA)["noise"]
    with pytest.raises(RawvidError, match=r"^The array: does not record its Bayer pattern"):
        rawvid.denoise(noisy)


def test_a_notebooks_class_counts_by_its_code_its_globals_and_an_instances_state():
    def identity(plugin):
        return Plugin(plugin, Objective, "objectives").identity

    changed = notebook_class()()
    changed.weight = 3
    assert identity(notebook_class()) == identity(notebook_class())
    others = [notebook_class(), notebook_class(power=1), notebook_class(offset=-1), notebook_class()(2), changed]
    assert len({str(identity(other)) for other in others}) == len(others)


def test_values_that_differ_are_described_differently_and_equal_ones_alike():
    def values():
        dark = np.zeros((64, 64))
        dark[30, 30] = 1
        losses = [partial(F.smooth_l1_loss, beta=1), partial(F.smooth_l1_loss, beta=2), partial(F.mse_loss), F.l1_loss]
        settings = [SimpleNamespace(w=1), SimpleNamespace(w=2), range(3), range(4), torch.half, torch.bfloat16]
        return [*losses, *settings, signal.SIGINT, signal.SIGTERM, dark, 0 * dark, lambda x: x + 1, lambda x: x + 2]

    first, second = ([digest(describe(value)) for value in values()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


def test_editing_and_reloading_a_helper_changes_a_notebooks_class(monkeypatch):
    def identity(body):
        Path("my_penalty.py").write_text(f"def penalty(x):\n    return {body}\n")
        sys.modules.pop("my_penalty", None)
        exec("from my_penalty import penalty as distance", (kind := notebook_class()).forward.__globals__)
        return Plugin(kind, Objective, "objectives").identity

    monkeypatch.syspath_prepend(Path.cwd())
    assert identity("x.mean()") == identity("x.mean()") != identity("x.abs().mean()")


@pytest.mark.parametrize("conv", ["tf32", "ieee"])
def test_tf32_is_off_in_a_call_and_given_back_whichever_way_it_was_set(conv):
    cudnn = torch.backends.cudnn
    try:
        with torch.backends.flags(fp32_precision="tf32"):
            cudnn.conv.fp32_precision = conv
            with runtime.session():
                assert (cudnn.conv.fp32_precision, cudnn.allow_tf32) == ("ieee", False)
            assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == (conv, "tf32")
    finally:
        cudnn.allow_tf32 = True


def test_a_run_takes_classes_and_instances_and_leaves_them_and_the_process_as_they_were(smoke, cache):
    def state():
        levels = [logging.getLogger(name).level for name in ("", "lightning", "lightning.pytorch", "tifffile")]
        random = torch.get_rng_state().tolist()
        return (
            levels,
            list(warnings.filters),
            torch.backends.cudnn.allow_tf32,
            signal.getsignal(15),
            random,
            dict(os.environ),
        )

    net = UDVD(width=0.06)
    weights = {name: value.clone() for name, value in net.state_dict().items()}
    before, settings = state(), {"only": "blind_spot", "backbone": net, "subset.clips": 1}
    results = smoke("exp2", [notebook_class()(weight=2)], **settings)
    rawvid.denoise(record(1)[0], **CAMERA), rawvid.inspect(record(1)[0], **CAMERA)
    assert state() == before
    torch.testing.assert_close(net.state_dict(), weights, rtol=0, atol=0)
    assert results["config"]["methods"]["mine"]["objective"] == {"class": "__main__:Mine", "weight": 2}
    done = trained(cache)
    smoke("exp2", [notebook_class()(weight=2)], **settings)
    assert trained(cache) == done
    assert rawvid.Denoiser.load_from_checkpoint("out/checkpoints/exp2-blind_spot-seed0.ckpt").net.blind


@pytest.mark.slow
def test_a_class_in_the_calling_script_is_checked_and_trained_in_two_processes(sample):
    script = CELL.format(power=2, offset=1) + (
        "print('started')\n"
        "rawvid.check_objective(Mine, {'class': 'udvd', 'width': 0.06})\n"
        f"rawvid.run('exp2', 'smoke', [Mine], only='noisy', figures=False, data={str(sample)!r}, "
        f"launch={{'devices': 2}}, **{SMALL})\n"
    )
    Path("script.py").write_text(script)
    output = finish([sys.executable, "script.py"], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert output.count("started") == 1
    assert Path("runs/exp2/smoke/checkpoints/exp2-mine-seed0.ckpt").exists()


def test_an_experiment_file_adds_metrics_loggers_and_callbacks(smoke, cache):
    plain = smoke("exp2", only="noisy,gold", **SMALL)
    done = trained(cache)
    Path("mine.yaml").write_text(
        "include: exp2\nmetrics: [torchmetrics.MeanSquaredError, torchmetrics.image.PeakSignalNoiseRatio]\n"
        "loggers: [lightning.pytorch.loggers.CSVLogger]\n"
    )
    noisy, gold = smoke("mine.yaml", only="noisy,gold", **SMALL)["rows"]
    assert trained(cache) == done
    assert noisy["PeakSignalNoiseRatio"] == pytest.approx(noisy["psnr"], abs=1e-3)
    assert -10 * np.log10(noisy["MeanSquaredError"]) == pytest.approx(noisy["psnr"], abs=0.1)
    assert all("MeanSquaredError" in Path("out", name).read_text() for name in ("table.md", "table.csv", "table.tex"))
    assert len(list(Path("out/lightning").rglob("metrics.csv"))) == 2  # sent afterwards, from the cache
    averaging = {"class": "lightning.pytorch.callbacks.EMAWeightAveraging", "decay": 0.5}
    live = smoke("exp2", only="gold", callbacks=[averaging], loggers=CSVLogger("own"), **SMALL)
    assert live["rows"][0]["psnr"] != gold["psnr"] == plain["rows"][1]["psnr"]
    assert "val/psnr" in next(Path("own").rglob("metrics.csv")).read_text()
    with pytest.raises(RawvidError, match="The metric wrong failed"):
        smoke("exp2", only="gold", metrics={"wrong": torchmetrics.classification.BinaryAccuracy()})
