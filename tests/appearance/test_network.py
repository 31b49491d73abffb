import numpy as np
import pytest
import torch

from shapeprior.appearance import inference, training, unet
from shapeprior.appearance.convolution import convolve
from shapeprior.appearance.muon import turn_filters
from shapeprior.appearance.network import network_inputs, plan_levels
from shapeprior.appearance.wiring import total_stride
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Grid


def blobs(shape, rng):
    values = gaussian(rng.normal(size=shape), [2] * len(shape))
    return values / values.std()


def test_a_thick_axis_is_halved_only_once_the_others_catch_up():
    levels = plan_levels(Grid.regular((200, 200, 30), (1.25, 1.25, 7.7)))
    assert [level.stride[2] for level in levels] == [1, 1, 2]
    assert levels[0].kernel == (3, 3, 1)
    assert total_stride(levels).tolist() == [8, 8, 2]


def test_unfolding_is_a_pixel_shuffle():
    blocks = torch.randn(2, 12, 5, 7)
    unfolded = unet._WIRING.unfold(blocks, (2, 2))
    assert torch.equal(unfolded, torch.nn.functional.pixel_shuffle(blocks, 2))


@pytest.mark.parametrize("outputs", [5, 24, 40, 48])
@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [((7, 5), (3, 3), (1, 1)), ((8, 6, 5), (4, 4, 3), (2, 2, 1)), ((2, 2), (2, 2), (2, 2))],
)
def test_the_convolution_agrees_with_pytorch(shape, kernel, stride, outputs):
    values, weight, bias = (
        np.random.default_rng(0).standard_normal(size, np.float32)
        for size in ((*shape, 3), (outputs, *kernel, 3), outputs)
    )
    tensors = unet.channels_first(values[None]), unet.channels_first(weight), torch.tensor(bias)
    expected = unet.convolve(*tensors, stride)[0].movedim(0, -1)
    np.testing.assert_allclose(convolve(values, weight, bias, stride), expected, atol=1e-4)


def test_filters_of_the_wrong_size_are_refused_before_they_are_read():
    with pytest.raises(ValueError):
        convolve(np.zeros((4, 4, 5)), np.zeros((16, 3, 3, 2)), np.zeros(16), (1, 1))


@pytest.mark.parametrize(("spacing", "shape"), [((1, 1), (32, 64)), ((1, 1, 5), (16, 8, 6))])
def test_a_network_gives_the_logits_that_it_gave_in_training(spacing, shape, monkeypatch):
    rng = np.random.default_rng(0)
    trainer = training.Trainer(plan_levels(Grid.regular(shape, spacing)), 2, rng)
    inputs = rng.standard_normal((2, *shape, 3), np.float32)
    trainer.step(inputs, rng.random((2, 4, *shape), np.float32) / 2, 1)
    normalise = torch.nn.functional.batch_norm
    monkeypatch.setattr(torch.nn.functional, "batch_norm", lambda *a: normalise(*a[:5]))
    expected = trainer._forward(unet.channels_first(inputs).to(trainer._device))[0].detach().cpu()
    np.testing.assert_allclose(inference.logits(trainer.network(), inputs[0]), expected, atol=1e-4)


def test_merged_copies_share_the_mean_of_their_weights():
    rng, levels = np.random.default_rng(0), plan_levels(Grid.regular((32, 32)))
    copies = [training.Trainer(levels, 1, np.random.default_rng(1)) for _ in range(2)]
    for copy in 3 * copies:
        inputs = rng.standard_normal((2, 32, 32, 1), np.float32)
        copy.step(inputs, rng.random((2, 3, 32, 32), np.float32), 1)
    heads = [copy.network().weights[-1] for copy in copies]
    assert not np.allclose(*heads)
    training.Trainer.merge(copies)
    first, second = (copy.network() for copy in copies)
    np.testing.assert_allclose(first.weights[-1], np.mean(heads, axis=0), atol=1e-7)
    for a, b in zip(first.weights + first.biases, second.weights + second.biases, strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_network_is_usable_after_one_step():
    rng = np.random.default_rng(0)
    trainer = training.Trainer(plan_levels(Grid.regular((64, 64))), 1, rng)
    inputs = 5 + rng.standard_normal((1, 512, 512, 2), np.float32)
    trainer.step(inputs, np.ones((1, 3, 512, 512), np.float32), 0)
    used = inference.logits(trainer.network(), inputs[0])
    trained = trainer._forward(unet.channels_first(inputs).to(trainer._device))[0].detach().cpu()
    np.testing.assert_allclose(used, trained, atol=0.03)  # running variances are unbiased


def test_a_patch_knows_its_place_in_the_frame():
    whole = network_inputs(np.zeros((20, 30, 1)), 1, (20, 30))
    patch = network_inputs(np.zeros((8, 8, 1)), 1, (20, 30), np.array([4, 11]))
    np.testing.assert_allclose(patch, whole[4:12, 11:19], atol=1e-6)
    assert not network_inputs(np.zeros((8, 8, 1)), 1, None).any()


def test_each_layers_step_is_orthogonal_whatever_its_gradients_scale():
    torch.manual_seed(0)
    layers, bases = [], []
    for shape, scale in ((8, 40), 1e-4), ((6, 40), 1), ((8, 24), 100):
        left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
        weight = torch.eye(*shape).requires_grad_()
        weight.grad = scale * left * torch.linspace(1, 10, shape[0]) @ right
        layers.append((weight, torch.zeros(shape)))
        bases.append((left, right))
    turn_filters(layers, 0.01)
    for (weight, _), (left, right) in zip(layers, bases, strict=True):
        step = torch.eye(*weight.shape) - weight.detach()
        assert (left.T @ step @ right.T).diagonal().sub(0.01).abs().max() < 0.004


@pytest.mark.parametrize("scale", [0, 1e-20, 1])
def test_a_gradient_of_low_rank_or_none_takes_no_long_step(scale):
    torch.manual_seed(0)
    weight = torch.eye(64, 576).requires_grad_()
    weight.grad = scale * torch.randn(64, 1) * torch.randn(576)
    turn_filters([(weight, torch.zeros(64, 576))], 0.01)
    assert (torch.eye(64, 576) - weight.detach()).norm() < 0.013


@pytest.mark.parametrize(
    ("spacing", "patch", "other"),
    [((1, 1), (64, 64), (45, 71)), ((1, 1, 5), (16, 16, 8), (21, 18, 7))],
)
def test_it_learns_a_planted_rule_and_applies_it_to_any_size(spacing, patch, other):
    rng = np.random.default_rng(0)
    trainer = training.Trainer(plan_levels(Grid.regular(patch, spacing)), 1, rng)
    for step in range(100):
        values = np.array([blobs(patch, rng) for _ in range(2)])
        targets = np.stack([values > 0.5, values < -1, np.ones(values.shape)], axis=1)
        trainer.step(values[..., None], targets.astype(np.float32), 1 - step / 100)
    values = blobs(other, rng)
    evidence = trainer.network().predict(values[..., None])
    assert evidence.labels.shape == (*other, 1)
    assert ((evidence.anything > 0.5) == (values > 0.5)).mean() > 0.93
    assert ((evidence.covered > 0.5) == (values < -1)).mean() > 0.9
