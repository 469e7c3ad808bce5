"""The usual research loop, written plainly. It imports nothing from dgr.

A Dataset and a DataLoader for each domain, images decoded and resized one at a time, float32,
default optimizers, `.item()` each step, three SVDs for RSD, and a deep copy for each meta-task.
As a script it does one run of a sweep: `python baseline.py TABLE DEVICE METHOD TARGET SEED STEPS`.
"""

import copy
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler, TensorDataset

Batches = Sequence[Sequence[Tensor]]  # (inputs, labels) for each domain
Backward = Callable[[nn.Sequential, Batches], Tensor]  # fills the gradients, returns the loss


class ImageFiles(Dataset):
    def __init__(self, paths: Sequence[Path], labels: Tensor, size: int) -> None:
        from torchvision import transforms

        self.paths, self.labels = paths, labels
        normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.prepare = transforms.Compose(
            [transforms.Resize((size, size)), transforms.ToTensor(), normalise]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        from PIL import Image

        return self.prepare(Image.open(self.paths[row]).convert("RGB")), self.labels[row]


def network(encoder: nn.Module, features: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(encoder, nn.Sequential(nn.Linear(features, outputs), nn.Sigmoid()))


def mlp(inputs: int, widths: Sequence[int]) -> nn.Sequential:
    pairs = itertools.pairwise([inputs, *widths])
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


def literal_rsd(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """RSD and unsquared BMP, straight from Eqs. 3 to 5. A repeated row makes the gradient NaN."""
    first, second = (torch.linalg.svd(part.T, full_matrices=False).U for part in (source, target))
    left, cosines, right = torch.linalg.svd(first.T @ second)
    return (1 - cosines**2).sqrt().sum(), (left.abs() - right.T.abs()).norm()


def erm(model: nn.Sequential, batches: Batches) -> Tensor:
    inputs, labels = map(torch.cat, zip(*batches))
    loss = functional.mse_loss(model(inputs), labels)
    loss.backward()
    return loss


def coral(model: nn.Sequential, batches: Batches) -> Tensor:
    features = [model[0](inputs) for inputs, _ in batches]
    risks = [functional.mse_loss(model[1](f), y) for f, (_, y) in zip(features, batches)]
    gaps = [
        (a.mean(dim=0) - b.mean(dim=0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        for a, b in itertools.combinations(features, 2)
    ]
    loss = sum(risks) / len(risks) + 0.01 * sum(gaps) / len(gaps)
    loss.backward()
    return loss


def rsd_bmp(model: nn.Sequential, batches: Batches) -> Tensor:
    source, target = (model[0](inputs) for inputs, _ in batches)
    distance, mismatch = literal_rsd(source, target)
    loss = functional.mse_loss(model[1](source), batches[0][1]) + 1e-3 * distance + 1e-4 * mismatch
    loss.backward()
    return loss


def mamr(
    model: nn.Sequential, batches: Batches, rate: float = 0.03, second_order: bool = True
) -> Tensor:
    """One meta-task. As in dgr, BatchNorm sees every source: one alone would hide its labels."""
    pair, inner = random.sample(range(len(batches)), 2), copy.deepcopy(model)
    normalises = any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
    everything = torch.cat([inputs for inputs, _ in batches]) if normalises else None

    def outputs(module: Callable[[Tensor], Tensor], *domains: int) -> list[Tensor]:
        if everything is None:
            return [module(batches[k][0]) for k in domains]
        parts = module(everything).chunk(len(batches))
        return [parts[k] for k in domains]

    (support, query), weights = outputs(inner[0], *pair), dict(inner.named_parameters())
    distances = torch.cdist(query, support).mean(dim=1, keepdim=True).detach()
    risk = functional.mse_loss(inner[1](support), batches[pair[0]][1])
    gradients = torch.autograd.grad(risk, list(weights.values()), create_graph=second_order)
    trial = {name: value - rate * g for (name, value), g in zip(weights.items(), gradients)}
    (predictions,) = outputs(lambda inputs: functional_call(inner, trial, inputs), pair[1])
    loss = (distances / distances.mean() * (predictions - batches[pair[1]][1]) ** 2).mean()
    loss.backward()
    for parameter, copied in zip(model.parameters(), weights.values()):
        parameter.grad = copied.grad
    return loss


def train(
    model: nn.Sequential,
    domains: Sequence[Dataset[Any]],
    backward: Backward,
    optimizer: torch.optim.Optimizer,
    steps: int,
    batch_size: int = 32,
    workers: int = 0,
) -> Iterator[float]:
    """Yields each step's loss."""
    device = next(model.parameters()).device
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    loaders = [
        DataLoader(
            rows,
            batch_size,
            sampler=RandomSampler(rows, num_samples=steps * batch_size),
            num_workers=workers,
        )
        for rows in domains
    ]
    for batches in zip(*loaders):
        optimizer.zero_grad()
        loss = backward(model, [[part.to(device) for part in batch] for batch in batches])
        optimizer.step()
        schedule.step()
        yield loss.item()


def run(table: str, device: str, method: str, target: int, seed: int, steps: int) -> float:
    """The target's MSE, after training on four fifths of each other domain in the saved table."""
    torch.manual_seed(seed)
    random.seed(seed)
    sources = torch.load(table)
    inputs, labels = sources.pop(target)
    kept = [torch.randperm(len(y))[: len(y) * 4 // 5] for _, y in sources]
    sources = [(x[rows], y[rows]) for (x, y), rows in zip(sources, kept)]
    deviation, mean = torch.std_mean(torch.cat([x for x, _ in sources]), dim=0)

    def scaled(values: Tensor) -> Tensor:
        return ((values - mean) / torch.where(deviation > 1e-6, deviation, 1)).clamp(-10, 10)

    model = network(mlp(inputs.shape[1], [64] * 5), 64, 1).to(device)
    domains = [TensorDataset(scaled(x), y) for x, y in sources]
    backward = {"erm": erm, "coral": coral, "mamr": mamr}[method]
    list(train(model, domains, backward, torch.optim.Adam(model.parameters(), 3e-3), steps))
    return functional.mse_loss(model(scaled(inputs).to(device)).cpu(), labels).item()


if __name__ == "__main__":
    print(run(*sys.argv[1:4], *map(int, sys.argv[4:])))
