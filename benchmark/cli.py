"""The command line. Commands import their modules late, so that `--help` answers at once."""

import argparse
import errno
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rawvid import interruption
from rawvid.errors import RawvidError

_OVERRIDES = "Any setting can be changed as KEY=VALUE, such as train.steps=400 or cvf_sid.gamma=[0.5,1]."
_FLAG = "set "
"""Marks a flag that is short for the setting named after it."""


def _setting(parser: argparse.ArgumentParser, flag: str, key: str, metavar: str | None, about: str) -> None:
    kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
    parser.add_argument(flag, dest=_FLAG + key, default=argparse.SUPPRESS, help=about, **kind)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", help="smoke, quick (the default) or paper (the default with --data)")
    _setting(parser, "--data", "data", "DIR", "the folder of downloaded datasets; without it, the generated sample")
    _setting(parser, "--out", "out", "DIR", "where results go; runs/EXPERIMENT/PROFILE by default")
    _setting(parser, "--cache", "cache", "DIR", "where stages are kept; $RAWVID_CACHE or runs/cache by default")
    _setting(parser, "--protocol", "protocol", "NAME", "how to score: raw, rvidenet or srgb")
    _setting(parser, "--devices", "launch.devices", "N", "GPUs on each node (all by default), or CPU processes")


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
    run.add_argument("--objective", action="append", default=[], metavar="PLUGIN", help="add a column: file.py:Class")
    _setting(run, "--seeds", "seeds", "0,1,2", "train once for each")
    _setting(run, "--only", "only", "METHOD,...", "just these columns")
    _setting(run, "--nodes", "launch.nodes", "N", "machines; see docs/clusters.md")
    _setting(run, "--ddp", "launch.ddp", None, "split each batch over the devices, instead of one stage to each")
    _setting(run, "--precision", "launch.precision", "P", "auto, bf16-mixed, 16-mixed or 32")
    _setting(run, "--wandb", "wandb.enabled", None, "log to Weights & Biases")
    _setting(run, "--slurm", "slurm.enabled", None, "submit the stages as dependent Slurm jobs")
    run.add_argument("--dry-run", action="store_true", help="show the stages, disk and time; train nothing")

    evaluate = command(commands, "evaluate", _evaluate, "score checkpoints or another program's output", _OVERRIDES)
    evaluate.add_argument("paths", nargs="+", type=Path, metavar="CHECKPOINT|FOLDER")
    evaluate.add_argument("--experiment", help="whose test data; by default the checkpoint's own, or table2")
    _add_shared(evaluate)
    evaluate.add_argument("--plugin", action="append", default=[], help="code that a checkpoint needs: file.py:Class")

    data = commands.add_parser("data", help="check downloads, or write the sample")
    data_commands = data.add_subparsers(required=True, metavar="COMMAND")
    check = command(data_commands, "check", _check, "say what a folder holds, what is missing and where to get it")
    check.add_argument("folder", type=Path)
    sample = command(data_commands, "sample", _sample, "write every dataset in miniature, in its own layout")
    sample.add_argument("folder", type=Path)
    sample.add_argument("--size", choices=["tiny", "normal"], default="normal")

    command(commands, "list", _list, "show the installed experiments, profiles and plugins")
    return parser


def _split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words for argparse, and KEY=VALUE, --DOTTED.KEY=VALUE or --DOTTED.KEY VALUE as KEY=VALUE."""
    plain: list[str] = []
    overrides, remaining = [], iter(words)
    for word in remaining:
        follows_flag = bool(plain) and plain[-1] in ("--data", "--out", "--cache", "--objective", "--plugin", "--only")
        if re.match(r"--[\w-]+\.", word):
            overrides.append(word[2:] if "=" in word else f"{word[2:]}={next(remaining, '')}")
        elif re.match(r"\w[\w.-]*=", word) and not follows_flag and not Path(word[:255]).exists():
            overrides.append(word)
        else:
            plain.append(word)
    return plain, overrides


def _overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    from rawvid.benchmark.config_files import parse_override

    flags = {name.removeprefix(_FLAG): value for name, value in vars(arguments).items() if name.startswith(_FLAG)}
    if empty := [key for key, value in flags.items() if value == ""]:
        raise RawvidError(f"--{empty[0].split('.')[-1]} is empty. Give it a value, or leave it out.")
    return dict(map(parse_override, arguments.overrides)) | flags


def _run(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.run import run

    run(arguments.experiment, arguments.profile, arguments.objective, arguments.dry_run, **_overrides(arguments))


def _evaluate(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.evaluate import evaluate

    evaluate(arguments.paths, arguments.experiment, arguments.profile, arguments.plugin, **_overrides(arguments))


def _check(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.inventory import check_data

    check_data(arguments.folder.expanduser())


def _sample(arguments: argparse.Namespace) -> None:
    from rawvid.benchmark.runtime import prepare_process
    from rawvid.datamodules.sample import NOTICE, write_whole_sample

    prepare_process()
    write_whole_sample(arguments.folder.expanduser(), arguments.size)
    print(f"Wrote {arguments.folder} ({NOTICE}).")


def _list(_: argparse.Namespace) -> None:
    from rawvid.benchmark.inventory import list_installed

    list_installed()


def _to_stderr(message: str) -> None:
    print(f"rawvid: {message}", file=sys.stderr, flush=True)


def exit_code(action: Callable[[], Any], tell: Callable[[str], Any] = _to_stderr) -> int:
    """Run `action`. Whatever the user can mend becomes one message."""
    try:
        with interruption.handling():
            action()
    except interruption.Interrupted as stop:
        tell(str(stop))
        return 128 + stop.number
    except RawvidError as error:
        tell(str(error))
        return 1
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or choose another --cache or --out" if full else "Check the path and its permissions"
        tell(
            f"{error.filename or 'Writing'}: {error.strerror or error}. {remedy}, then run again; finished work stays."
        )
        return 1
    return 0


def main(words: Sequence[str] | None = None) -> int:
    parser = _parser()
    plain, overrides = _split_overrides(sys.argv[1:] if words is None else words)
    arguments = parser.parse_args(plain, argparse.Namespace(overrides=overrides))
    if overrides and not arguments.takes_overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    return exit_code(lambda: arguments.action(arguments))
