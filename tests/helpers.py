import json
import subprocess
import sys
from pathlib import Path

import torch

from rawvid.clip import NoisyClip
from rawvid.models.inference import Inference, denoise_clip

ROOT = Path(__file__).parent.parent
NEIGHBOR = f"{ROOT}/examples/neighbor2neighbor.py:Neighbor2Neighbor"
RAWVID = [sys.executable, "-m", "rawvid"]


def finish(command, **options):
    """Run a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def read_results(out):
    return json.loads((Path(out) / "results.json").read_text())


def scores(results):
    return {(row["condition"], row["method"], row["seed"]): (row["psnr"], row["ssim"]) for row in results["rows"]}


def weights(out):
    """Every checkpoint of a run, each as one vector."""
    contents = {path.stem: torch.load(path, weights_only=True) for path in Path(out).glob("checkpoints/*.ckpt")}
    assert contents
    return {
        name: torch.cat([x.flatten() for x in content["state_dict"].values()]) for name, content in contents.items()
    }


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def trained(cache):
    """When each finished training was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(cache).glob("train-*/model.ckpt")}


def denoised(model, frames, cfa=None, noise=None, **settings):
    """A whole clip (T, C, H, W) through the inference path."""
    return torch.stack(list(denoise_clip(model, NoisyClip.of(frames, cfa, noise), Inference(**settings))))
