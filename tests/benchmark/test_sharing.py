"""Which process gets which device and which work."""

from types import SimpleNamespace

import pytest
import submitit
import torch
from helpers import scores

from rawvid import accelerator, runtime
from rawvid.benchmark.config.loading import load_experiment
from rawvid.benchmark.launch import local, sharing, slurm
from rawvid.benchmark.launch.job import Job
from rawvid.benchmark.plan import Plan
from rawvid.errors import RawvidError
from rawvid.files import write_json


@pytest.fixture
def plan_of(sample, tmp_path):
    def plan(**settings):
        settings = {"data": sample, "cache": tmp_path / "cache", "only": "noisy,gold,mf2f", "figures": False} | settings
        return Plan(load_experiment("exp2", "smoke", [], settings))

    return plan


@pytest.fixture
def node(monkeypatch):
    """Two GPUs and 24 cores. Workers are only listed, and touching a GPU here fails."""
    started = []

    def supervise(job, workers):
        started.append(workers)
        write_json(job.folder / "trial.json", 3)

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda._lazy_init", lambda: pytest.fail("the parent made a CUDA context"))
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(runtime, "cores", lambda: 24)
    monkeypatch.setattr(local, "_supervise", supervise)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    return started


@pytest.mark.parametrize(
    ("settings", "jobs"),
    [
        ({}, 1),
        ({"train.steps": 5000, "seeds": [0, 1]}, 2),
        ({"train.steps": 5000, "seeds": [0, 1, 2, 3]}, 3),  # the cores would allow four, but the memory does not
        ({"launch.jobs_per_gpu": 5}, 5),
    ],
)
def test_workers_share_the_gpus_and_the_parent_touches_none(plan_of, node, settings, jobs):
    plan = plan_of(**settings)
    assert local.preflight(plan) == jobs
    workers = local._workers(plan.experiment.launch, plan.experiment.cache, jobs)
    assert node == [[("trial", {})]]
    assert sorted((role, added["CUDA_VISIBLE_DEVICES"]) for role, added in workers) == [
        ("cpu", "-1"),
        *[("gpu", "5")] * jobs,
        *[("gpu", "7")] * jobs,
    ]


def test_a_methods_own_batch_that_cannot_be_split_is_refused_before_any_work(plan_of, node):
    with pytest.raises(RawvidError, match="a batch of 3 cannot be split over 2 processes"):
        local.launch(plan_of(**{"launch.ddp": True, "methods.mf2f.batch": 3}))
    assert not node


def test_a_run_whose_workers_all_found_their_gpu_taken_fails(plan_of, node, monkeypatch, tmp_path):
    def busy(*_):
        raise accelerator.GpuBusy("taken")

    monkeypatch.setattr(accelerator, "require_working_cuda", busy)
    monkeypatch.setenv(runtime.JOBS_PER_GPU, "2")
    Job(tmp_path).take_role("gpu")
    with pytest.raises(RawvidError, match="taken every GPU"):
        local.launch(plan_of(), 2)


def test_a_gpu_worker_trains_as_soon_as_it_can_and_leaves_flow_to_the_cpu(plan_of):
    stages = plan_of().stages
    gpu, cpu = sharing.for_a_gpu(stages), sharing.for_the_cpu(stages)
    assert [stage.kind for stage in gpu[:3]] == ["train"] * 3
    assert "flow" in {stage.kind for stage in cpu} - {stage.kind for stage in gpu}
    assert not {"train", "score"} & {stage.kind for stage in cpu}
    assert {stage.key for stage in gpu + cpu} == {stage.key for stage in stages}


@pytest.mark.skipif(torch.cuda.is_available(), reason="CPU processes stand in for the GPU's")
@pytest.mark.slow
def test_workers_in_their_roles_give_one_processs_scores(smoke, monkeypatch):
    monkeypatch.setattr(local, "_workers", lambda *_: local._gpu_workers(1, 1))
    shared = smoke("exp2", only="mf2f", cache="own", **{"launch.devices": 2})
    assert scores(shared) == scores(smoke("exp2", only="mf2f", out="alone"))


def test_slurm_gives_gpus_only_to_jobs_that_use_them(plan_of, monkeypatch):
    scripts = {}

    def submit(executor, *_):
        scripts[executor.parameters["job_name"].rpartition("-")[2]] = executor._make_submission_file_text("run", "0")
        return SimpleNamespace(job_id=len(scripts))

    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(slurm, "_queued", dict)
    monkeypatch.setattr(submitit.SlurmExecutor, "submit", submit)
    options = {"constraint": "h100", "qos": "long"}
    with pytest.raises(RawvidError, match="did not finish"):
        slurm.submit_and_wait(
            plan_of(slurm={"partition": "gpu", "cpu_partition": "cpu", "cpus": 6, "options": options})
        )
    assert scripts.keys() == {"prepare", "flow", "score", "train", "publish"}
    for name, script in scripts.items():
        on_gpu = name in ("score", "train")
        assert ("--gpus-per-node=1" in script) == ("--constraint=h100" in script) == on_gpu
        assert f"--partition={'gpu' if on_gpu else 'cpu'}" in script
        assert "--qos=long" in script
        assert "--cpus-per-task=6" in next(line for line in script.splitlines() if line.startswith("srun"))
