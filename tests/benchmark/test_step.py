"""A training step as a fast GPU needs it: few operations, no wait for the device, and one graph."""

import pytest
import torch
from lightning.pytorch import Callback
from torch.fx.experimental.proxy_tensor import make_fx

from perf.dispatch import recording
from perf.plain_udvd import PlainUDVD
from rawvid.losses.supervised import Supervised
from rawvid.models.muon import Muon, _orthogonalise
from rawvid.models.predictor import Predictor
from rawvid.models.preflight import made_up_batch
from rawvid.models.udvd import UDVD

STEPS = []


class Recorder(Callback):
    """From the start of the second step to that of the third, with all callbacks and the next batch's noise."""

    def on_train_start(self, trainer, module):
        trainer.log_every_n_steps = 400  # as under the paper profile

    def on_train_batch_start(self, trainer, module, batch, index):
        if index == 1:
            self.recording = recording()
            STEPS.append(self.recording.__enter__())
        elif index == 2:
            self.recording.__exit__(None, None, None)
            trainer.should_stop = True


@pytest.mark.slow
def test_no_step_of_the_paper_profile_waits_and_a_plain_one_is_within_500_operations(smoke):
    """Crops are smaller, which changes no count."""
    settings = {"train.batch": 8, "train.pretrain_steps": 100, "train.steps": 100, "launch.precision": "bf16-mixed"}
    smoke("exp2", only="blind_spot,mf2f", callbacks=[Recorder], **settings, **{"launch.workers": 1})
    assert len(STEPS) == 4  # for each, pretraining with synthetic noise and then fine-tuning
    assert 200 < min(len(step.operations) for step in STEPS) <= 500
    assert not any(step.waits for step in STEPS)


def test_the_recording_notices_waits():
    with recording() as seen:
        torch.tensor([1.0], device="cpu").sum().item()
    assert seen.waits == ["tensor", "_local_scalar_dense"]


@pytest.mark.parametrize("residual", [False, True])
def test_udvd_compiles_to_one_graph_with_the_same_gradients(residual):
    graphs, net, frames = [], UDVD(blind=True, width=0.05, residual=residual), torch.rand(1, 5, 1, 8, 8)
    expected = torch.autograd.grad(net(frames).square().sum(), net.parameters())
    net.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(net(frames).square().sum(), net.parameters()), expected)
    assert len(graphs) == 1


def test_cuda_graphs_hear_where_each_step_begins(smoke, monkeypatch):
    heard = []
    monkeypatch.setattr("torch.nn.Module.compile", lambda _, mode: heard.append(mode))
    monkeypatch.setattr("torch.compiler.cudagraph_mark_step_begin", lambda: heard.append("step"))
    settings = {"rows": "sigma30", "only": "supervised", "backbone": {"class": "dncnn", "depth": 2}}
    smoke("gaussian", **settings, cache="own-cache", launch={"compile": "cuda_graphs"}, subset={"clips": 1})
    assert heard == ["reduce-overhead", *["step"] * 3]


def test_a_recorded_step_replays_on_another_batch():
    """As a CUDA graph would: no Python runs, so nothing may depend on the values."""
    model = Predictor(UDVD(width=0.05, residual=True), Supervised())
    batch, other = (made_up_batch(model.needs, 5, 1, "RGGB", 8, [index]) for index in range(2))

    def gradients(noisy, clean):
        batch.noisy, batch.served["clean"] = noisy, clean
        return torch.autograd.grad(model.loss_terms(batch)["l2"], model.parameters())

    expected = gradients(other.noisy, other.clean)
    replay = make_fx(gradients)(torch.rand_like(other.noisy), torch.rand_like(other.clean))
    with torch.no_grad():
        torch.testing.assert_close(replay(other.noisy, other.clean), expected)


@pytest.mark.gpu
def test_a_step_never_waits_for_a_real_gpu():
    model = Predictor(UDVD(), Supervised()).cuda()
    batch, muon = made_up_batch(model.needs, 5, 1, "RGGB", 32, range(2)).to(model.runs_on), Muon(model.parameters(), 0)
    try:
        for mode in ("default", "error"):
            torch.cuda.set_sync_debug_mode(mode)
            model.loss_terms(batch)["l2"].backward()
            muon.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("side", [4, 12])
def test_pixels_in_pairs_give_the_plain_networks_output_and_gradients(side, monkeypatch):
    monkeypatch.setattr("rawvid.models.causal_unet.gains_from_pairs", lambda *_: True)
    net, plain = (backbone(1, True, 0.07).double() for backbone in (UDVD, PlainUDVD))
    plain.load_state_dict(net.state_dict())
    frames = torch.rand(2, 5, 1, side, side, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(n(frames).square().sum(), [frames, *n.parameters()]) for n in (net, plain))
    )
    with torch.no_grad():
        torch.testing.assert_close(net(frames), plain(frames))


def test_muon_moves_each_parameter_as_if_it_were_alone():
    shapes = [(12, 6, 3, 3), (40, 2, 1, 1), (5,), (), (3, 70), (20, 33), (40, 40)]
    parameters = [torch.zeros(shape) for shape in shapes]
    parameters[0] = parameters[0].contiguous(memory_format=torch.channels_last)
    muon = Muon(parameters, lr=1, momentum=0)
    for with_gradients in (parameters, parameters[1:4]):
        muon.zero_grad()
        for parameter in with_gradients:
            parameter.zero_().grad = torch.randn(parameter.shape)
        muon.step()
        for parameter in with_gradients:
            matrix = parameter.grad.reshape(len(parameter) if parameter.ndim else 1, -1)
            alone = -0.2 * max(matrix.shape) ** 0.5 * _orthogonalise(matrix[None])
            torch.testing.assert_close(parameter, alone.view(parameter.shape), atol=1e-4, rtol=0)
