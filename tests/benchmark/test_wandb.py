"""The real client, offline, read back from the files that it writes."""

import json
import os
import socket
import struct
from pathlib import Path

import pytest
from helpers import RAWVID, finish, read_results, trained
from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER, _WHOLE, _LAST = 32768, 7, 1, 4


def records(path):
    """A .wandb file is a LevelDB log of protobuf records, after a header of its own."""
    content, place, pieces = path.read_bytes(), _HEADER, b""
    while place + _HEADER <= len(content):
        if -place % _BLOCK < _HEADER:
            place += -place % _BLOCK
        _, length, kind = struct.unpack_from("<IHB", content, place)
        pieces += content[place + _HEADER : place + _HEADER + length]
        place += _HEADER + length
        if kind in (_WHOLE, _LAST):
            yield Record.FromString(pieces)
            pieces = b""


def offline_runs(out):
    runs = []
    for path in sorted(Path(out).glob("wandb/offline-run-*/*.wandb")):
        found = list(records(path))
        rows = [record.history.item for record in found if record.HasField("history")]
        runs.append(
            {
                "run": next(record.run for record in found if record.HasField("run")),
                "history": [{x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in row} for row in rows],
                "summary": {
                    x.key: json.loads(x.value_json) for record in found for x in record.summary.update if x.key
                },
                "artifacts": [record.artifact for record in found if record.HasField("artifact")],
                "files": [file.name for file in path.parent.glob("files/media/**/*.*")],
            }
        )
    return sorted(runs, key=lambda run: (run["run"].job_type != "train", "pretraining" not in run["run"].display_name))


@pytest.fixture
def command(sample, tmp_path):
    words = [*RAWVID, "run", "exp2", "--profile", "smoke", "--data", sample, "--out", "out", "--only", "gold"]
    # No login, and were the client to go online after all, it would find nothing listening.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB", "XDG", "NETRC"))}
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        environment |= {"HOME": str(tmp_path), "WANDB_BASE_URL": address, "CUDA_VISIBLE_DEVICES": ""}
        yield lambda *more: finish([*words, *more], env=environment)


@pytest.mark.slow
def test_without_a_login_everything_is_kept_offline_by_the_first_rank(command):
    assert "W&B has no login" in command("--wandb", "--devices", 2, "--ddp").stderr
    pretraining, gold, summary = runs = offline_runs("out")
    assert {(run["run"].project, run["run"].run_group) for run in runs} == {("rawvid", "exp2-smoke")}
    assert {run["run"].run_id.rpartition("-")[0] for run in (pretraining, gold)} == trained("runs/cache").keys()
    config = {item.key: json.loads(item.value_json) for item in gold["run"].config.update}
    assert (config["steps"], config["objective"]) == (3, {"class": "supervised"})
    assert (config["method"], config["condition"], config["seed"]) == ("gold", "exp2", 0)
    assert gold["summary"]["final/psnr"] == read_results("out")["rows"][0]["psnr"]
    assert [row["trainer/global_step"] for row in gold["history"]] == [0, 1, 2, 3]
    *_, psnr, loss = Path("out/logs/exp2-gold-seed0.csv").read_text().strip().split(",")
    assert (gold["history"][-1]["val/psnr"], gold["history"][-1]["loss/l2"]) == pytest.approx(
        (float(psnr), float(loss))
    )
    assert [(x.type, x.manifest.contents[0].path) for x in gold["artifacts"]] == [("model", "model.ckpt")]
    assert any(name.startswith("exp2-crops-test-0") for name in summary["files"])
    (table,) = Path("out/wandb").glob("offline-run-*/files/media/table/table_*.json")
    assert f"{read_results('out')['rows'][0]['psnr']:.2f}" in table.read_text()
    command("--wandb")
    assert len(offline_runs("out")) == 3


def test_a_failing_client_loses_no_training_and_a_later_run_catches_up(command, smoke, monkeypatch, capsys):
    def fail(**_):
        raise ConnectionError("the server is down")

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr("wandb.init", fail)
    smoke("exp2", only="gold", cache="runs/cache", wandb={"enabled": True})
    assert "W&B failed (ConnectionError: the server is down)" in capsys.readouterr().err
    before = trained("runs/cache")
    command("--wandb", "--precision", 32)
    assert trained("runs/cache") == before
    assert [len(run["history"]) for run in offline_runs("out")][:2] == [5, 4]
