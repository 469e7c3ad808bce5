"""The loaders on real names, rows and sprites. Each test is skipped if DGR_DATA lacks its file."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from dgr.data.ages import load_afad, load_cacd
from dgr.data.catalog import DataSpec, load_data
from dgr.data.dsprites import draw_shapes
from dgr.data.heads import parse_pose
from dgr.data.locations import data_folder
from dgr.data.tables import load_rental
from dgr.testing.fixtures import picture, scratch_data, write_files


def real(name):
    if not (path := data_folder() / name).exists():
        pytest.skip(f"{name} is absent")
    return path


def test_drawn_sprites_overlap_the_official_ones():
    reference = np.load(real("dsprites/reference_sprites.npz"))
    drawn = draw_shapes(torch.from_numpy(reference["latents_classes"][:, -5:]).long()).numpy()
    official = reference["imgs"] > 0
    overlap = (drawn & official).sum(axis=(1, 2)) / (drawn | official).sum(axis=(1, 2))
    assert overlap.mean() > 0.93 and overlap.min() > 0.8


@pytest.mark.parametrize(
    ("name", "listing", "load", "oldest"),
    [("cacd", "cacd_names", load_cacd, 60), ("afad", "afad_paths", load_afad, 40)],
)
@pytest.mark.parametrize("packed", [False, True])
def test_real_file_names(name, listing, load, oldest, packed):
    lines = real(f"names/{listing}.txt").read_text(encoding="utf-8").splitlines()
    paths = {line.removeprefix("./") for line in lines[:: len(lines) // 300 + 1]}
    paths |= {line.removeprefix("./") for line in lines if not line.endswith(".jpg")}
    ages = sorted(int(path[:2]) for path in paths if path.endswith(".jpg"))
    with scratch_data() as folder:
        tree = folder / ("loose" if packed else name)
        write_files(tree / "all", {p: picture((k % 256, 0, 0)) for k, p in enumerate(paths)})
        if packed:
            shutil.make_archive(folder / name / "all", "gztar", tree)
        labels = torch.cat([domain.labels for domain in load(8).domains]).flatten()
    assert sorted(({"cacd": 100, "afad": 60}[name] * labels).round().tolist()) == [
        a for a in ages if 15 <= a <= oldest
    ]


def test_real_rental_rows():
    """The rents are real but belong to other rows, so this checks parsing and nothing else."""
    rows = pd.read_csv(real("rental/test_a.csv"), dtype=str)
    rents = pd.read_csv(real("rental/rents_only.csv")).iloc[:, -1].sort_values().to_numpy()
    rows["tradeMoney"] = rents[np.linspace(0, len(rents) - 1, len(rows)).astype(int)]
    with scratch_data() as folder:
        write_files(folder, {"rental/train_data.csv": rows.to_csv(index=False).encode("utf-8-sig")})
        data = load_rental()
    natural = data.units.natural(torch.cat([domain.labels for domain in data.domains]))
    plausible = rows["tradeMoney"][rows["tradeMoney"].between(500, 100_000)]
    assert len(plausible) < len(rows) and len(data.domains) == 4
    assert np.allclose(natural.flatten().sort().values, plausible, rtol=1e-4)


def test_real_biwi_poses():
    for path in real("biwi/frame_00100_pose.bin").parent.glob("*_pose.bin"):
        *angles, _, _, depth = parse_pose(path.name, path.read_bytes())
        assert max(map(abs, angles)) < 90 and 700 < depth < 1400


@pytest.mark.parametrize(
    ("name", "file", "last_domains", "columns"),
    [
        ("crime_authors", "communities.data", [1390, 231, 373], 122),
        ("skillcraft_authors", "SkillCraft1_Dataset.csv", [1878, 806, 711], 17),
        ("house", "raw_sales.csv", [1385], 4),
        ("uji", "validationData.csv.gz", [1111], 520),
        ("corn", "corn.mat", [50, 30, 30], 700),
    ],
)
def test_a_benchmark_has_its_authors_rows(name, file, last_domains, columns):
    real(f"benchmarks/{file}")
    data = load_data(DataSpec(name))
    assert list(map(len, data.domains))[-len(last_domains) :] == last_domains
    assert data.table.shape[1] == columns


def test_the_official_sprites_show_their_labels():
    real("dsprites/dsprites_subset.npz")
    data = load_data(DataSpec("dsprites", 64, 64_834))
    sprites = data["Color"].sample(500)
    lit = sprites.inputs()[..., 0] > 0
    centres = (lit * torch.arange(64)).sum(dim=(1, 2)) / lit.sum(dim=(1, 2))
    assert len(data["Color"]) == 64_834
    assert (centres - data.units.natural(sprites.labels)[:, 1]).abs().max() < 2.5
