import itertools

import pytest
import torch
import torch.nn.functional as F
from helpers import NEIGHBOR

from rawvid import Backbone, Needs, RawvidError, check_objective
from rawvid.losses.cvf_sid import CVFSID
from rawvid.losses.mf2f import MF2F
from rawvid.losses.noise_generator import NoiseGenerator
from rawvid.losses.recorruption import split
from rawvid.losses.supervised import Supervised
from rawvid.models.dncnn import DnCNN
from rawvid.models.module import Denoiser
from rawvid.models.preflight import made_up_batch
from rawvid.models.udvd import UDVD
from rawvid.plugins import installed
from rawvid.sensor.noise import PoissonGaussian

BUILT_IN = [name for name, point in installed("objectives").items() if point.value.startswith("rawvid.")]


@pytest.mark.filterwarnings("error:.*another gradient")
@pytest.mark.parametrize("objective", [*BUILT_IN, NEIGHBOR])
@pytest.mark.slow
def test_every_objective_keeps_the_contract(objective):
    check_objective(objective, {"class": "udvd", "width": 0.1}, supervised=objective == "supervised")


@pytest.mark.parametrize(("a", "b"), [(0.01, 0), (0, 1e-3), (0.01, 1e-3), (1e-5, 1e-6)])
def test_recorruption_gives_two_unbiased_uncorrelated_views(a, b):
    clean, alpha, generator = torch.full((400_000,), 0.1, dtype=torch.float64), 0.2, torch.Generator().manual_seed(0)
    variance = a * 0.1 + b
    views = torch.stack(split(PoissonGaussian(a, b)(clean, generator), a, b, alpha, generator))
    errors = (views - clean) / variance**0.5
    assert errors.mean(1).abs().max() < 0.02
    expected = torch.tensor([[1 / (1 - alpha), 0], [0, 1 / alpha]], dtype=torch.float64)
    torch.testing.assert_close(errors.cov(), expected, atol=0.02, rtol=0.02)


def test_the_contract_refuses_clean_frames():
    with pytest.raises(RawvidError, match="asks for clean frames"):
        check_objective(Supervised)


def test_the_contract_finds_state_that_no_checkpoint_holds(tmp_path):
    (tmp_path / "loss.py").write_text(
        "import rawvid\n"
        "class Forgetful(rawvid.Objective):\n"
        "    scale = 1\n"
        "    def forward(self, net, batch):\n"
        "        self.scale = 2\n"
        "        return {'l2': net(batch.noisy).square().mean()}\n"
        "    def predict(self, net, frames):\n"
        "        return self.scale * net(frames)\n"
    )
    with pytest.raises(RawvidError, match="predicts differently after a checkpoint"):
        check_objective("loss.py:Forgetful")


def test_a_batch_holds_only_what_was_declared():
    batch = made_up_batch(Needs(offsets=(0,)), 5, 1, "RGGB", 16, range(2))
    for read in (lambda: batch.clean, lambda: batch.flow, lambda: batch.noise_model, lambda: batch.frame(1)):
        with pytest.raises(RawvidError, match="without declaring"):
            read()


def test_mf2f_compares_the_warped_output_with_a_frame_outside_its_stack():
    class Centre(Backbone):
        def forward(self, frames):
            self.seen = frames
            return frames[:, 2]

    net, batch = Centre(), made_up_batch(MF2F.needs, 5, 1, "GBRG", 16, range(2))
    batch.served["flow"] = torch.tensor([2.0, 0]).view(1, 2, 1, 1).expand(2, 2, 16, 16)
    batch.mask[..., :8, :] = 0
    loss = MF2F()(net, batch)["l1"]
    assert torch.equal(net.seen, batch.frames(-4, -2, 0, 2, 4))
    expected = (batch.frame(0)[..., 8:14, 2:14] - batch.frame(-1)[..., 8:14, :12]).abs().sum() / (2 * 16 * 16)
    torch.testing.assert_close(loss, expected)


def test_under_autocast_only_the_network_is_in_low_precision():
    types = []

    class Spy(Supervised):
        def forward(self, net, batch):
            types.append(F.conv2d(net(batch.noisy), torch.ones(1, 1, 1, 1)).dtype)
            return {}

    net = UDVD(width=0.1)
    net.head.register_forward_hook(lambda module, inputs, output: types.append(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        Denoiser(net, Spy()).loss_terms(made_up_batch(Spy.needs, 5, 1, None, 16, range(1)))
    assert types == [torch.bfloat16, torch.float32]


def cvf_by_the_equations(objective, net, frames, gamma, cfa):
    """One pass at a time. The numbers are the paper's."""

    def centred(noise):
        colours = F.pixel_unshuffle(noise, 2 if cfa else 1)
        return F.pixel_shuffle(colours - colours.mean((2, 3), keepdim=True), 2 if cfa else 1)

    def f(x):
        window = x if x.ndim == 5 else torch.stack([x] * net.window, 1)
        clean = net(window)
        return clean, *map(centred, objective.noise(window[:, net.window // 2] - clean))

    def power(x):
        return x if gamma == 1 else x.clamp(min=1e-4) ** gamma

    def norm(x):
        return (x**2).mean()

    noisy, (c, d, i) = frames[:, net.window // 2], f(frames)
    dep = c + power(c) * d
    terms = {
        "con": norm(noisy - (dep + i)),  # 7
        "id": norm(c - f(c)[0]) + norm(c - f(dep)[0]) + norm(d - f(dep)[1]) + norm(i - f(i)[2]),  # 8
        "zero": norm(f(c)[1]) + norm(f(c)[2]) + norm(f(i)[0]) + norm(f(dep)[2]),  # 9
        "aug": 0,
    }
    for s2, s3 in set(itertools.product((-1, 0, 1), repeat=2)) - {(0, 0), (1, 0)}:  # 12
        again = f(c + s2 * power(c) * d + s3 * i)
        terms["aug"] += 0.1 * (norm(again[0] - c) + norm(again[1] - s2 * d) + norm(again[2] - s3 * i))
    noisy, c, d, i = (F.pixel_unshuffle(x, 2) if cfa else x for x in (noisy, c, d, i))
    patches, clean_patches = (x.unfold(2, 6, 1).unfold(3, 6, 1).flatten(4) for x in (noisy, c))
    variance = (power(clean_patches.mean(4)) ** 2).mean((2, 3)) * d.var((2, 3)) + i.var((2, 3))
    return terms | {"reg": norm(patches.std(4, correction=0).mean((2, 3)) - variance.sqrt())}  # 11


@pytest.mark.parametrize("gamma", [1, 0.5])
@pytest.mark.parametrize("cfa", [None, "RGGB"])
def test_cvf_terms_and_gradients_equal_the_equations_in_separate_passes(gamma, cfa):
    channels = 1 if cfa else 3
    net, objective = (UDVD(width=0.06) if cfa else DnCNN(3, 8, 3)).double(), CVFSID(channels, gamma).double()
    for parameter in objective.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    batch = made_up_batch(objective.needs, net.window, channels, cfa, 16, range(2))
    batch.noisy = batch.noisy.double()
    ours, plain = objective(net, batch), cvf_by_the_equations(objective, net, batch.noisy, gamma, cfa)
    torch.testing.assert_close(ours, plain, rtol=1e-6, atol=0)
    parameters = [*net.parameters(), *objective.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(sum(x.values()), parameters) for x in (ours, plain)))


def test_cvf_ablations_keep_just_their_terms():
    net, batch = DnCNN(3, 8, 3), made_up_batch(Needs(), 1, 3, None, 16, range(2))
    assert list(CVFSID(3, terms=("con",), augmentations="none")(net, batch)) == ["con"]
    assert list(CVFSID(3, terms=("con", "reg"), augmentations="A")(net, batch)) == ["con", "reg", "aug"]


def test_the_noise_generator_can_start_as_the_identity():
    residual = torch.randn(2, 3, 9, 9)
    torch.testing.assert_close(NoiseGenerator(3, 16, passing=True)(residual)[1], residual)
