"""The command line. Commands import their modules late, so that `--help` answers at once."""

import argparse
import io
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rawvid.errors import RawvidError, reading
from rawvid.exit_codes import exit_code
from rawvid.startup import start_with

_OVERRIDES = "Any setting can be changed as KEY=VALUE, such as train.steps=400 or train.lr=[1e-4,1e-3], a sweep."
_SETTING = r"(\w[\w-]*)[\w.-]*="
_FLAG = "set "
"""Marks a flag that is short for the setting named after it."""


def _setting(parser: argparse.ArgumentParser, flag: str, key: str, metavar: str | None, about: str) -> None:
    kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
    parser.add_argument(flag, dest=_FLAG + key, default=argparse.SUPPRESS, help=about, **kind)


def _add_test_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", help="smoke, quick (the default) or paper (the default with --data)")
    _setting(parser, "--data", "data", "DIR", "the folder of downloaded datasets; without it, the generated sample")
    _setting(parser, "--clips", "clips", "DIR", "clean clips, as frame folders or videos, in place of the downloads")
    _setting(parser, "--cache", "cache", "DIR", "where stages are kept; $RAWVID_CACHE or runs/cache by default")
    about = "how to score, if not as the experiment does: raw, delivered, held_out or another in docs/datasets.md"
    _setting(parser, "--protocol", "protocol", "NAME", about)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    _add_test_data(parser)
    _setting(parser, "--out", "out", "DIR", "where results go; runs/EXPERIMENT/PROFILE by default")
    _setting(parser, "--save-clips", "report.save_clips", None, "also write each method's denoised test frames")
    _setting(parser, "--devices", "launch.devices", "N", "GPUs on each node (all by default), or CPU processes")


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(word) for word in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3):
        raise argparse.ArgumentTypeError(f"'{text}' is not two or three numbers. Write them as in 0.5,100")
    return numbers


def _add_camera(parser: argparse.ArgumentParser) -> None:
    _setting(parser, "--cfa", "camera.cfa", "PATTERN", "own footage's top-left 2x2 cell, such as GRBG; none for grey")
    _setting(parser, "--black", "camera.black", "N", "its black level")
    _setting(parser, "--white", "camera.white", "N", "its white level")
    _setting(parser, "--dataset", "camera.dataset", "NAME", "its array, in HDF5 files that hold several")
    _setting(parser, "--axes", "camera.axes", "TCYX", "what its arrays' axes are, where the files do not say")
    _setting(parser, "--sequence", "camera.sequence", "N", "which number in its files' names counts frames, or all")
    _setting(parser, "--size", "camera.size", "WxH", "the frame size of headerless dumps")
    _setting(parser, "--dtype", "camera.dtype", "TYPE", "their values: uint8, uint16, or >u2 for big-endian")


def _add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plugin", action="append", default=[], help="code that a checkpoint needs: file.py:Class")


def _add_backbone(parser: argparse.ArgumentParser) -> None:
    about = "the network of a plain state_dict: a name, file.py:Class, or '{class: NAME, ARGUMENT: VALUE}'"
    parser.add_argument("--backbone", metavar="PLUGIN", help=about)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("rawvid", description="A benchmark for raw video denoising.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(group: Any, name: str, action: Callable[..., Any], about: str, epilog: str = "") -> Any:
        added = group.add_parser(name, help=about, description=about, epilog=epilog, allow_abbrev=False)
        added.set_defaults(action=action, takes_overrides=bool(epilog))
        return added

    run = command(commands, "run", _run, "train and score an experiment, or resume it", _OVERRIDES)
    run.add_argument("experiment", help="a name from `rawvid list`, or a .yaml file")
    _add_shared(run)
    run.add_argument("--objective", action="append", default=[], metavar="PLUGIN", help="add a method: file.py:Class")
    _setting(run, "--seeds", "seeds", "0,1,2", "train once for each")
    _setting(run, "--only", "only", "METHOD,...", "just these methods")
    _setting(run, "--tune", "tune", None, "give every method the same search, and choose on validation data")
    _setting(run, "--nodes", "launch.nodes", "N", "machines; see docs/clusters.md")
    _setting(run, "--ddp", "launch.ddp", None, "split each batch over the devices, instead of one stage to each")
    _setting(run, "--precision", "launch.precision", "P", "auto, bf16-mixed, 16-mixed or 32")
    _setting(run, "--wandb", "wandb.enabled", None, "log to Weights & Biases")
    _setting(run, "--slurm", "slurm.enabled", None, "submit the stages as dependent Slurm jobs")
    _add_camera(run)
    run.add_argument("--dry-run", action="store_true", help="show the stages, disk and time; train nothing")

    evaluate = command(commands, "evaluate", _evaluate, "score checkpoints or another program's output", _OVERRIDES)
    evaluate.add_argument("paths", nargs="+", metavar="CHECKPOINT|FOLDER")
    evaluate.add_argument("--experiment", help="whose test data; by default the checkpoint's own, or table2")
    _add_shared(evaluate)
    evaluate.add_argument("--label", action="append", default=[], help="the table's name for each path in turn")
    _add_plugin(evaluate)
    _add_backbone(evaluate)

    about = "write an experiment's noisy test frames, for another program to denoise"
    frames = command(commands, "frames", _frames, about, "Settings such as rows=sigma30 are as for run.")
    frames.add_argument("experiment", help="a name from `rawvid list`, or a .yaml file")
    frames.add_argument("folder", type=Path, metavar="OUT", help="a new or empty folder")
    frames.add_argument("--format", choices=["tiff", "npy", "png"], default="tiff", help="png rounds and clips")
    _add_test_data(frames)
    _add_camera(frames)

    compare = command(commands, "compare", _compare, "join finished runs into one table and report")
    compare.add_argument("runs", nargs="+", metavar="RUN", help="an output folder or a results.json")
    compare.add_argument("--out", default="runs/compare", metavar="DIR", help="runs/compare by default")
    compare.add_argument("--name", action="append", default=[], help="for each run in turn; by default from its path")
    compare.add_argument("--baseline", metavar="METHOD", help="what the other methods are judged against")
    compare.add_argument("--title", help="the table's")
    compare.add_argument("--apart", action="store_true", help="give unlike data or protocols a column each")
    compare.add_argument("--scores", metavar="psnr,ssim", help="what each cell shows")
    compare.add_argument("--methods-as", choices=["rows", "columns"])

    inspect = command(commands, "inspect", _inspect, "describe your footage and its noise")
    inspect.add_argument("path", type=Path, help="a file, or a folder of frames or clips")
    inspect.add_argument("--json", action="store_true")
    inspect.add_argument("--plot", type=Path, metavar="FILE", help="the noise curve; runs/inspect/NAME.pdf by default")
    _add_camera(inspect)

    about_settings = "KEY=VALUE changes how --adapt trains, such as train.steps=2000 or only=mf2f."
    denoise = command(commands, "denoise", _denoise, "denoise your footage, or resume that", about_settings)
    denoise.add_argument("source", type=Path, metavar="IN", help="a file, or a folder of frames or clips")
    denoise.add_argument("out", type=Path, metavar="OUT", help="a folder; for one file, a file will do")
    denoise.add_argument("--checkpoint", metavar="FILE", help="a file, or `starter` (the default)")
    denoise.add_argument("--adapt", action="store_true", help="first fine-tune on the footage itself")
    denoise.add_argument("--float", action="store_true", help="write 32-bit floats: better for very dark footage")
    denoise.add_argument("--strength", type=float, default=1, metavar="S", help="0 to 1; less than 1 keeps some grain")
    denoise.add_argument("--remove-hot-pixels", action="store_true", help="else they stay, like stars")
    about = "average up to 4 mirrored runs: a little cleaner, and N times as slow"
    denoise.add_argument("--views", type=int, default=1, metavar="N", help=about)
    denoise.add_argument(
        "--noise", type=_numbers, metavar="A,B[,R]", help="in place of what `inspect` measures; --noise=A,B,R if A < 0"
    )
    denoise.add_argument("--precision", metavar="P", help="32, auto, bf16-mixed or 16-mixed; auto where that is safe")
    denoise.add_argument("--preview", action="store_true", help="also write preview.jpg: before and after")
    denoise.add_argument("--overwrite", action="store_true", help="replace other files in OUT; never the input")
    _add_camera(denoise)
    _add_plugin(denoise)
    _add_backbone(denoise)

    export = command(commands, "export", _export, "write a denoiser as ONNX, for frames of any size")
    export.add_argument("checkpoint", help="a file, or `starter`")
    export.add_argument("out", type=Path, metavar="OUT.onnx")
    export.add_argument("--frames", choices=["mosaic", "grey", "rgb"], default="mosaic", help="for `recurrent` weights")
    _add_plugin(export)

    data = commands.add_parser("data", help="check downloads, or write the sample")
    data_commands = data.add_subparsers(required=True, metavar="COMMAND")
    check = command(data_commands, "check", _check, "say what a folder holds, what is missing and where to get it")
    check.add_argument("folder", type=Path)
    sample = command(data_commands, "sample", _sample, "write every dataset in miniature, in its own layout")
    sample.add_argument("folder", type=Path)
    sample.add_argument("--size", choices=["tiny", "normal"], default="normal")

    command(commands, "list", _list, "show the installed experiments, profiles and plugins")
    return parser


def _without_dashes(words: Sequence[str]) -> list[str]:
    """--DOTTED.KEY=VALUE and --DOTTED.KEY VALUE become KEY=VALUE, which argparse leaves over."""
    plain, remaining = [], iter(words)
    for word in remaining:
        if re.match(r"--[\w-]+\.", word):
            word = word[2:] if "=" in word else f"{word[2:]}={next(remaining, '')}"
        plain.append(word)
    return plain


def _overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    from rawvid.benchmark.config.loading import parse_override

    flags = {name.removeprefix(_FLAG): value for name, value in vars(arguments).items() if name.startswith(_FLAG)}
    if empty := [key for key, value in flags.items() if value == ""]:
        raise RawvidError(f"--{empty[0].split('.')[-1]} is empty. Give it a value, or leave it out.")
    return dict(map(parse_override, arguments.overrides)) | flags


def _backbone(arguments: argparse.Namespace) -> Any:
    from rawvid.settings import parse_yaml

    with reading(f"--backbone {arguments.backbone}", "Write it as YAML."):
        return parse_yaml(arguments.backbone) if (arguments.backbone or "").startswith("{") else arguments.backbone


def _run(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.run import run

    run(arguments.experiment, arguments.profile, arguments.objective, arguments.dry_run, **_overrides(arguments))


def _evaluate(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.config.schema import Experiment
    from rawvid.benchmark.evaluate import evaluate

    # Lightning's checkpoints have names such as epoch=0-step=9.ckpt, so only a known key makes a word a setting.
    keys = {word: re.match(_SETTING, word) for word in arguments.paths}
    settings = [word for word, key in keys.items() if key and key[1] in (*Experiment.model_fields, "camera")]
    arguments.overrides, paths = settings + arguments.overrides, [word for word in keys if word not in settings]
    if not paths:
        raise RawvidError("There is nothing to score. Give a checkpoint, or a folder of denoised frames.")
    options = {"backbone": _backbone(arguments), "labels": arguments.label} | _overrides(arguments)
    evaluate(paths, arguments.experiment, arguments.profile, arguments.plugin, **options)


def _frames(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.noisy_frames import write_noisy_frames

    overrides = _overrides(arguments)
    write_noisy_frames(arguments.experiment, arguments.folder, arguments.profile, arguments.format, **overrides)


def _compare(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.compare import compare

    report = {key: value for key in ("scores", "methods_as") if (value := getattr(arguments, key))}
    compare(arguments.runs, arguments.out, arguments.name, arguments.baseline, arguments.title, arguments.apart, report)


def _with_camera(arguments: argparse.Namespace, action: Callable[[dict[str, Any], dict[str, Any]], Any]) -> Any:
    """Call `action(camera, other settings)`. At a terminal, ask for what neither the files nor the flags say."""
    from rawvid.datamodules.camera import QUESTIONS, UnknownCameraError

    settings = _overrides(arguments)
    camera = {key.removeprefix("camera."): settings.pop(key) for key in list(settings) if key.startswith("camera.")}
    while True:
        try:
            return action(camera, settings)
        except UnknownCameraError as unknown:
            if not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            for key in unknown.keys:
                print(f"What is the {QUESTIONS[key]}? ", end="", file=sys.stderr, flush=True)
                if not (answer := sys.stdin.readline().strip()):
                    raise
                camera[key] = answer


def _inspect(arguments: argparse.Namespace) -> None:
    from rawvid.files import slug
    from rawvid.own_footage.inspection import as_text, inspect

    # A PNG below the footage would be taken for a frame next time.
    plot = arguments.plot or Path("runs/inspect", f"{slug(arguments.path.resolve().stem)}.pdf")
    found = _with_camera(arguments, lambda camera, _: inspect(arguments.path, plot, **camera))
    print(json.dumps(found) if arguments.json else as_text(found))


def _denoise(arguments: argparse.Namespace) -> None:
    from rawvid.own_footage.denoise import denoise

    options = {"checkpoint": arguments.checkpoint, "adapt": arguments.adapt, "plugins": arguments.plugin}
    options |= {"as_float": arguments.float, "preview": arguments.preview, "overwrite": arguments.overwrite}
    treatment = "precision", "noise", "strength", "remove_hot_pixels", "views"
    options |= {name: getattr(arguments, name) for name in treatment}
    options["backbone"] = _backbone(arguments)
    done = _with_camera(
        arguments,
        lambda camera, settings: denoise(arguments.source, arguments.out, **options, settings=settings, **camera),
    )
    print(
        f"{len(done['files'])} file(s) are in {arguments.out}" if arguments.out.is_dir() else f"Wrote {arguments.out}"
    )
    if done["adaptation"] and done["adaptation"]["adapted"]:
        print(f"For more footage like this, use --checkpoint {done['checkpoint']}")


def _export(arguments: argparse.Namespace) -> None:
    from rawvid.models.export import export

    print(export(arguments.checkpoint, arguments.out, arguments.plugin, arguments.frames))


def _check(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.inventory import check_data
    from rawvid.runtime import session

    with session():
        check_data(arguments.folder.expanduser())


def _sample(arguments: argparse.Namespace) -> None:
    from rawvid.datamodules.sample.writers import NOTICE, write_whole_sample
    from rawvid.runtime import session

    with session():
        write_whole_sample(arguments.folder.expanduser(), arguments.size)
    print(f"Wrote {arguments.folder} ({NOTICE}).")


def _list(_: argparse.Namespace) -> None:
    from rawvid.benchmark.inventory import list_installed

    list_installed()


def _carry_out(arguments: argparse.Namespace) -> None:
    # With PyTorch loaded, this is a call from a user's Python, whose process is not ours. `compare` needs none.
    if "torch" not in sys.modules and arguments.action is not _compare:
        start_with("rawvid.benchmark.run" if arguments.action in (_run, _evaluate) else "rawvid.models.inference")
    arguments.action(arguments)


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale lacks must not fail a finished run
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    arguments, leftovers = parser.parse_known_args(_without_dashes(sys.argv[1:] if words is None else words))
    arguments.overrides = [word for word in leftovers if arguments.takes_overrides and re.match(_SETTING, word)]
    if unknown := [word for word in leftovers if word not in arguments.overrides]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return exit_code(lambda: _carry_out(arguments))
