"""Training the starter weights: `make starter`."""

import argparse
import sys
from pathlib import Path

from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from rawvid import runtime
from rawvid.losses.objective import Objective
from rawvid.models.backbone import Backbone
from rawvid.models.checkpoints import STARTER, read_checkpoint
from rawvid.models.recipe import Recipe
from rawvid.models.tensor_files import write_tensors
from rawvid.plugins import Plugin
from scripts.any_camera import AnyCamera, collate

_STEPS, _BATCH, _CROP, _LR = 12_000, 8, 64, 2e-3
_STEPS_PER_SCENE = 30


def train_starter(out: Path, steps: int) -> None:
    runtime.keep_freed_memory()
    objective = Plugin({"class": "supervised", "norm": "log"}, Objective, "objectives")
    recipe = Recipe(Plugin("plain_unet", Backbone, "backbones"), objective)
    model, samples = recipe.build(lr=_LR), AnyCamera(steps * _BATCH, _CROP, 1 + steps // _STEPS_PER_SCENE)
    trainer = Trainer(
        devices=1,
        precision=runtime.resolve_precision("auto"),
        max_steps=steps,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=sys.stdout.isatty(),
    )
    trainer.fit(model, DataLoader(samples, _BATCH, collate_fn=collate))
    # Half the size in the wheel; loading widens them again.
    model.half()
    trainer.save_checkpoint(out, weights_only=True)
    # The data came aligned, each sample by its own pattern.
    content = read_checkpoint(out)
    content["hyper_parameters"]["backbone"]["class"] = "aligned_unet"
    write_tensors(out, content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=STARTER)
    parser.add_argument("--steps", type=int, default=_STEPS)
    train_starter(**vars(parser.parse_args()))
