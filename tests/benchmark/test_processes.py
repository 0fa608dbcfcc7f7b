"""Real processes on loopback."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import NEIGHBOR, RAWVID, assert_same_weights, finish, read_results, scores, trained, weights

from rawvid.cli import main

pytestmark = pytest.mark.slow
CPU_ONLY = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
ALL_OBJECTIVES = ["--only", "supervised,mf2f,blind_spot,cvf_sid", "--objective", NEIGHBOR]
LONGER = ["--only", "noisy,mf2f,gold", "train.pretrain_steps=20", "train.steps=20", "launch.checkpoint_seconds=0"]


def arguments(sample, name, words):
    """Experiment I's three test sequences of five frames do not divide between two processes."""
    common = ["--profile", "smoke", "--precision", "32", "backbone.width=0.1", "figures=false", "--data", str(sample)]
    return ["run", "exp1", *common, "--cache", f"{name}-cache", "--out", str(name), *words]


def start(command, **environment):
    return subprocess.Popen(
        command, env=CPU_ONLY | environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def succeed(*processes):
    for process in processes:
        errors = process.communicate(timeout=400)[1]
        assert process.returncode == 0, errors


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture(scope="module")
def undisturbed(sample, tmp_path_factory):
    """The output folder of a plain run in one process."""
    outs = {}

    def run(words):
        if tuple(words) not in outs:
            outs[tuple(words)] = tmp_path_factory.mktemp("reference") / "out"
            finish([*RAWVID, *arguments(sample, outs[tuple(words)], words)], env=CPU_ONLY)
        return outs[tuple(words)]

    return run


def assert_same_to_rounding(out, reference):
    theirs, ours = weights(reference), weights(out)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        print(name, (ours[name] - expected).abs().max(), (ours[name] - expected).norm() / expected.norm())
        assert (ours[name] - expected).abs().max() < 2e-5, name  # one step moves a weight by about 2e-4
    results = [read_results(folder) for folder in (out, reference)]
    np.testing.assert_allclose(*(list(scores(result).values()) for result in results), atol=1e-3)
    assert {row["frames"] for row in results[0]["rows"]} == {15}


def test_two_processes_splitting_each_batch_match_one(sample, undisturbed):
    succeed(start([*RAWVID, *arguments(sample, "out", ALL_OBJECTIVES), "--devices", "2", "--ddp"]))
    assert_same_to_rounding("out", undisturbed(ALL_OBJECTIVES))


def test_two_torchrun_nodes_match_one_process(sample, undisturbed):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    run = ["-m", "rawvid", *arguments(sample, "out", ALL_OBJECTIVES)]
    succeed(*[start([*torchrun, f"--node-rank={node}", *run]) for node in range(2)])
    assert_same_to_rounding("out", undisturbed(ALL_OBJECTIVES))


def test_two_nodes_started_by_hand_match_one_process(sample, undisturbed):
    command, port = [*RAWVID, *arguments(sample, "out", LONGER), "--nodes", "2"], free_port()
    succeed(*[start(command, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, NODE_RANK=str(node)) for node in range(2)])
    np.testing.assert_allclose(
        *(list(scores(read_results(x)).values()) for x in ("out", undisturbed(LONGER))), atol=0.05
    )


def test_side_by_side_workers_and_a_second_run_share_one_cache(sample, undisturbed):
    command = [*RAWVID, *arguments(sample, "out", LONGER)]
    succeed(start([*command, "--devices", "2"]), start([*command, "--out", "other"]))
    for out in ("out", "other"):
        assert_same_weights(out, undisturbed(LONGER))
        assert scores(read_results(out)) == scores(read_results(undisturbed(LONGER)))


def test_ten_kills_end_in_the_undisturbed_result(sample, undisturbed):
    command, chance = [*RAWVID, *arguments(sample, "out", [*LONGER, "figures=true"])], random.Random(0)
    cache, seen = Path("out-cache"), set()
    moments = ["frames-*/*.h5", "frames-*/.*partial*", "train-*/.resume*", "train-*/resume.ckpt", "train-*/model.ckpt"]
    moments += [
        "train-*/resume.ckpt",
        "score-*/*.json",
        "flow-*/parts/*.lock",
        "train-*/resume.ckpt",
        "figures-*/*.png",
    ]

    def changes(pattern):
        with suppress(FileNotFoundError):
            return {(path, path.stat().st_mtime_ns) for path in cache.glob(pattern)} - seen
        return set()

    for moment in moments:
        seen |= changes(moment)
        process, number = start(command), chance.choice([signal.SIGTERM, signal.SIGKILL])
        wait_for(lambda moment=moment: changes(moment), process)
        time.sleep(0 if "/." in moment else chance.uniform(0, 0.03))
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode == (143 if number == signal.SIGTERM else -9), errors
        assert "Traceback" not in errors
    succeed(start(command))
    assert_same_weights("out", undisturbed(LONGER))
    assert scores(read_results("out")) == scores(read_results(undisturbed(LONGER)))
    for log in Path("out/logs").iterdir():
        assert log.read_text() == (undisturbed(LONGER) / "logs" / log.name).read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_killing_one_rank_or_the_parent_leaves_no_process_and_changes_nothing(sample, undisturbed):
    words = [*LONGER, "--devices", "2", "--ddp"]
    command = [*RAWVID, *arguments(sample, "out", words)]
    for victim, number in ((1, signal.SIGKILL), (0, signal.SIGTERM), (None, signal.SIGKILL)):
        process, began = start(command), time.time()

        def saved(began=began):
            with suppress(FileNotFoundError):
                return any(path.stat().st_mtime > began for path in Path("out-cache").glob("train-*/resume.ckpt"))

        wait_for(saved, process)
        ranks = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(process.pid if victim is None else int(ranks[victim]), number)
        errors = process.communicate(timeout=100)[1]  # the ranks hold this pipe open while they live
        assert process.returncode != 0
        assert victim is None or "Run the same command again" in errors
        assert len(trained("out-cache")) < 3
    succeed(start(command))
    assert_same_weights("out", undisturbed(words))


def test_a_signal_to_the_loaders_too_still_saves(sample):
    words = ["--only", "gold", "train.pretrain_steps=5000", "launch.workers=2", "launch.checkpoint_seconds=1000"]
    process = start([*RAWVID, *arguments(sample, "out", words)])
    wait_for(lambda: list(Path("out-cache").glob("train-*/parts/*.progress")), process)
    time.sleep(0.5)
    os.killpg(process.pid, signal.SIGTERM)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 143, errors
    assert list(Path("out-cache").glob("train-*/resume.ckpt"))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a script with loaders needs a __main__ guard")
def test_loaders_do_not_run_a_users_script_again(sample):
    words = arguments(sample, "out", ["--only", "noisy", "--objective", NEIGHBOR, "launch.workers=1"])
    Path("script.py").write_text(f"open('once', 'x').close()\nfrom rawvid.cli import main\nassert main({words}) == 0\n")
    finish([sys.executable, "script.py"], env=CPU_ONLY)


def test_an_error_in_a_loader_ends_the_command(sample):
    words = ["--only", "gold", "launch.workers=2"]
    Path("sitecustomize.py").write_text(
        "import os, h5py\n"
        "parent, read = os.getpid(), h5py.Dataset.__getitem__\n"
        "h5py.Dataset.__getitem__ = lambda *x: read(*x) if os.getpid() == parent else 1 / 0\n"
    )
    process = start([*RAWVID, *arguments(sample, "out", words)], PYTHONPATH=".")
    assert "ZeroDivisionError" in process.communicate(timeout=100)[1]
    assert process.returncode == 1


def test_a_full_disk_and_a_damaged_checkpoint_lose_one_interval(sample, undisturbed, monkeypatch, capsys):
    write_bytes, saves = Path.write_bytes, []

    def filling(path, content):
        if "resume" in path.name:
            saves.append(path)
            if len(saves) in (6, 9):
                write_bytes(path, content[:100])
                raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert main(arguments(sample, "out", LONGER)) == 1
    assert "resume.ckpt: the disk is full (No space left on device). Free some space" in capsys.readouterr().err
    assert main(arguments(sample, "out", LONGER)) == 1
    write_bytes(saves[0].with_name("resume.ckpt"), b"half a checkpoint")
    assert main(arguments(sample, "out", LONGER)) == 0
    assert len(saves) == 3 * 15 + 2  # no step that validates saves, and the two lost ones are done again
    assert_same_weights("out", undisturbed(LONGER))


def test_a_default_run_opens_no_connection_and_help_imports_no_library(sample):
    script = (
        "import sys, os\n"
        "from rawvid.cli import main\n"
        "assert not {'torch', 'numpy', 'pydantic'} & sys.modules.keys()\n"
        "network = ('socket.connect', 'socket.sendto', 'socket.getaddrinfo', 'socket.gethostbyname')\n"
        "sys.addaudithook(lambda event, _: event in network and os._exit(9))\n"
        "code = main(sys.argv[1:])\n"
        "assert 'wandb' not in sys.modules\n"
        "sys.exit(code)\n"
    )
    finish([sys.executable, "-c", script, *arguments(sample, "out", ["--only", "gold", "figures=true"])], env=CPU_ONLY)


def test_slurm_jobs_come_in_an_order_that_can_run_and_only_the_last_publishes(sample):
    """A stand-in for Slurm, which runs the jobs in turn when asked for its queue."""
    programs = {
        "sbatch": 'echo >> jobs; n=$(wc -l < jobs); cp "$1" $n.job; echo "Submitted job $n"',
        "srun": 'while [ "${1#-}" != "$1" ]; do case $1 in --output|--error) shift;; esac; shift; done; exec "$@"',
        "squeue": "for j in *.job; do [ -f $j ] && SLURM_JOB_ID=${j%.job} bash $j >> log 2>&1; rm -f $j; done",
    }
    Path("bin").mkdir()
    for name, text in programs.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("bin", name).chmod(0o755)
    words = [*arguments(sample, "out", ["--only", "gold", "conditions.exp1.synthetic=null"]), "--slurm"]
    done = finish([*RAWVID, *words], env=CPU_ONLY | {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"})
    assert len(Path("jobs").read_text().splitlines()) == 3  # prepare, train, publish
    assert f"{read_results('out')['rows'][0]['psnr']:.2f}" in done.stdout
    assert Path("out/results.json").stat().st_mtime <= Path("log").stat().st_mtime


@pytest.mark.skipif(not os.environ.get("RAWVID_TEST_SLURM"), reason="set RAWVID_TEST_SLURM=1 to submit real jobs")
@pytest.mark.parametrize("ddp", [[], ["--ddp", "--devices", "2"]])
def test_slurm_jobs_survive_a_requeue_and_a_time_warning(sample, undisturbed, ddp):
    words = ["--only", "gold", "train.pretrain_steps=200", "train.steps=200", "launch.checkpoint_seconds=0", *ddp]
    process = start([*RAWVID, *arguments(sample, "out", words), "--slurm", "slurm.gpus=false", "slurm.cpus=1"])
    for done, interrupt in enumerate((["scontrol", "requeue"], ["scancel", "--signal=USR2"])):
        wait_for(
            lambda n=done: (
                len([*Path("out-cache").glob("train-*/parts/*.lock")]) > n
                and [*Path("out-cache").glob("train-*/resume.ckpt")]
            ),
            process,
        )
        running = finish(["squeue", "--me", "--noheader", "--states=RUNNING", "--format=%i %j"]).stdout
        (job,) = (line.split()[0] for line in running.splitlines() if line.endswith("-train"))
        finish([*interrupt, job])
        wait_for(lambda job=job: "JobState=PENDING" in finish(["scontrol", "show", "job", job]).stdout, process)
        finish(["scontrol", "update", f"JobId={job}", "StartTime=now"])
        time.sleep(1)
    succeed(process)
    assert_same_weights("out", undisturbed(words))
