"""Single training steps, with their data. These need only torch and torchvision's own stack."""

import copy
import functools
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn
from torch.utils.data import Dataset, TensorDataset

import dgr
from benchmarks import baseline
from benchmarks.timing import Lines, race, versus
from dgr.data.domains import Domain, seeded, to_device, whole_domain
from dgr.losses.subspace import subspace_terms, unsquared
from dgr.methods.descent import Recipe
from dgr.methods.method import Task
from dgr.methods.registry import method_class
from dgr.networks.encoders import resnet12, resnet18
from dgr.networks.regressor import NetworkSpec
from dgr.training.loop import start_method, train

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ROUNDS = 5


def random_domains(count: int, *shape: int) -> list[Domain]:
    """Domains of 288 random rows: a table's, or images' if `shape` has three sides."""
    values = torch.rand(288 * count, *shape, generator=seeded(0))
    labels = torch.rand(288 * count, generator=seeded(1))
    rows = whole_domain("all", (255 * values).byte() if len(shape) == 3 else values, labels)
    return [rows.select(part) for part in torch.arange(len(rows)).chunk(count)]


def as_dataset(domain: Domain, folder: str, size: int | None) -> Dataset[Any]:
    if size is None:
        return TensorDataset(domain.inputs(), domain.labels)
    paths = [Path(folder, f"{row}.jpg") for row in domain.rows.tolist()]
    for path, pixels in zip(paths, domain.inputs()):
        Image.fromarray(pixels.numpy()).save(path)
    return baseline.ImageFiles(paths, domain.labels, size)


def our_steps(
    name: str,
    domains: Sequence[Domain],
    encoder: nn.Module,
    size: int | None,
    recipe: Recipe,
    **settings: Any,
) -> Callable[[], Any]:
    """Each call trains up to the next checkpoint. A method that can adapt gets the last domain."""
    kind, sources = method_class(name), to_device(domains, DEVICE)
    task = Task(sources, sources.pop().unlabelled() if kind.uses_target() else None, recipe)
    return train(start_method(kind, task, NetworkSpec(size=size), settings, encoder)).__next__


def their_steps(
    backward: baseline.Backward,
    datasets: Sequence[Dataset[Any]],
    encoder: nn.Module,
    width: int,
    recipe: Recipe,
) -> Callable[[], Any]:
    model = baseline.network(copy.deepcopy(encoder), width, 1).to(DEVICE)
    optimizer = (
        torch.optim.Adam(model.parameters(), recipe.learning_rate)
        if recipe.optimizer == "adam"
        else torch.optim.SGD(model.parameters(), recipe.learning_rate, 0.9, nesterov=True)
    )
    # On a CPU the training itself needs every core.
    workers = min(4, os.cpu_count() or 1) * (DEVICE.type == "cuda")
    losses: Iterator[float] = baseline.train(
        model, datasets, backward, optimizer, recipe.steps, recipe.batch_size, workers
    )
    return lambda: list(itertools.islice(losses, recipe.steps // recipe.checkpoints))


def rounds_of(steps: int, batch_size: int, **options: Any) -> Recipe:
    return Recipe(steps * (ROUNDS + 1), batch_size, checkpoints=ROUNDS + 1, **options)


def mamr() -> Lines:
    """A MAMR step on four sources"""
    many = 10 if DEVICE.type == "cuda" else 1
    cases = [
        ("MLP of 5 x 64, batch 32", baseline.mlp(30, [64] * 5), 64, (30,), None, 200, 32),
        ("ResNet-12 at 32 px, batch 8", resnet12(), 512, (32, 32, 3), 32, many, 8),
    ]
    for (title, encoder, width, shape, size, steps, batch), second in itertools.product(
        cases, [True, False]
    ):
        domains, recipe = random_domains(4, *shape), rounds_of(steps, batch)
        with tempfile.TemporaryDirectory() as folder:
            datasets = [as_dataset(domain, folder, size) for domain in domains]
            backward = functools.partial(baseline.mamr, rate=0.01, second_order=second)
            theirs, ours = race(
                their_steps(backward, datasets, encoder, width, recipe),
                our_steps("mamr", domains, encoder, size, recipe, second_order=second),
                rounds=ROUNDS,
            )
        order = "second" if second else "first"
        yield versus(f"{title}, {order} order", theirs / steps, ours / steps, "ms")


def adaptation() -> Lines:
    """An RSD+BMP step of ResNet-18 at batch 36, from 64 px images"""
    domains, encoder = random_domains(2, 64, 64, 3), resnet18(pretrained=False)
    for size, steps in [(64, 3), (224, 1)]:
        steps = 20 if DEVICE.type == "cuda" else steps
        recipe = rounds_of(steps, 36, optimizer="sgd")
        with tempfile.TemporaryDirectory() as folder:
            datasets = [as_dataset(domain, folder, size) for domain in domains]
            theirs, ours, penalty = race(
                their_steps(baseline.rsd_bmp, datasets, encoder, 512, recipe),
                our_steps("rsd_bmp", domains, encoder, size, recipe),
                _repeated(_our_both, steps),
                rounds=ROUNDS,
            )
        share = {"RSD+BMP's share (%)": 100 * penalty / ours}
        yield versus(f"{size} px", theirs / steps, ours / steps, "ms") | share


def _our_both(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    distance, mismatch = subspace_terms(torch.stack([source, target]))
    return (distance + unsquared(mismatch)).sum()


def _repeated(loss: Callable[..., torch.Tensor], times: int, *shape: int) -> Callable[[], Any]:
    """Forward and backward, on features that have passed a ReLU."""
    features = torch.randn(2, *(shape or (36, 512)), generator=seeded(0)).relu().to(DEVICE)
    pair = [part.clone().requires_grad_() for part in features]
    return lambda: [torch.autograd.grad(loss(*pair), pair) for _ in range(times)]


def loss() -> Lines:
    """The subspace loss, forward and backward"""
    forms = {
        "`dgr.rsd`": (lambda *pair: baseline.literal_rsd(*pair)[0], dgr.rsd),
        "RSD and BMP together": (lambda *pair: sum(baseline.literal_rsd(*pair)), _our_both),
    }
    for (title, both), shape in itertools.product(forms.items(), [(36, 512), (128, 2048)]):
        theirs, ours = race(*(_repeated(form, 20, *shape) for form in both), rounds=15)
        yield versus(f"{title}, {shape[0]} x {shape[1]}", theirs / 20, ours / 20, "ms")
