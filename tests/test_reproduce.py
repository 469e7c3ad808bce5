"""The make targets, end to end through papermill."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import dgr

ROOT = Path(__file__).parents[1]
LAPTOP = ROOT / "figures" / "laptop"
HIDE_PACKAGES = """
from importlib.machinery import PathFinder

hidden = "IPython huggingface_hub loky matplotlib ot papermill gdown pyarrow seaborn".split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
"""


def no_data(scratch):
    folders = {"DGR_DATA": str(scratch / "no data"), "DGR_CACHE": str(scratch / "cache")}
    return os.environ | folders | {"DGR_WORKERS": "1", "DOWNLOAD": "0"}


def make(target, scratch, **options):
    """Run a target with no data present."""
    return subprocess.run(
        ["make", target, *(f"{name}={value}" for name, value in options.items())],
        cwd=ROOT,
        env=no_data(scratch),
        capture_output=True,
        text=True,
    )


def test_reproduce_with_no_data(tmp_path):
    items = "mamr_table1,rsd_table4,rsd_fig2,rsd_table1,rsd_overhead"
    done = make("reproduce", tmp_path, SCALE="smoke", OUTPUT=tmp_path, ONLY=items)
    assert done.returncode == 0, done.stderr
    assert "Not run: CACD, CACD-O. cacd is absent. Get the face images" in done.stdout
    assert "RSD+BMP beats source only on Drawn dSprites? Its error is" in done.stdout
    for name, column in [("mamr_table1", "Drawn dSprites by x"), ("rsd_table4", "Average")]:
        table = pd.read_csv(tmp_path / "smoke" / f"{name}.csv", index_col=0)
        assert (table[column] > 0).all() and table[f"{column} SE"].isna().all()
        assert {"Constant", "DANN", "RSD"} < set(table.index)
    assert (tmp_path / "smoke" / "rsd_fig4.pdf").exists()


def test_make_takes_changes_and_a_method_from_another_package(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("from dgr.methods.sd import SD\nclass Mine(SD): pass\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    changes = {
        "STEPS": 3,
        "SEEDS": 2,
        "SETTINGS": '{"Mine": {"weight": 0.5}}',
        "METHODS": "mine:Mine",
    }
    done = make(
        "reproduce", tmp_path, SCALE="smoke", OUTPUT=tmp_path, ONLY="mamr_table1", **changes
    )
    assert done.returncode == 0 and "Stale" not in done.stdout, done.stderr
    runs = dgr.read_records(tmp_path / "smoke_changed")
    assert set(runs["recipe_steps"]) == {3, 6} and not (tmp_path / "smoke").exists()
    assert runs.query("method == 'Mine'")["settings"].tolist() == [{"weight": 0.5}] * 2


def test_the_committed_tables_come_from_the_committed_records(tmp_path):
    (tmp_path / "laptop").mkdir()
    (tmp_path / "laptop" / "records").symlink_to(LAPTOP / "records")
    done = make("figures", tmp_path, SCALE="laptop", OUTPUT=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Stale" not in done.stdout
    committed = [path for path in LAPTOP.glob("*.*") if not path.name.startswith("rsd_fig6")]
    assert len(committed) > 50
    for page in ("results.md", "leaderboard.md"):
        assert (tmp_path / "docs" / page).read_bytes() == (ROOT / "docs" / page).read_bytes()
    assert (LAPTOP / "headlines.md").read_bytes() in (ROOT / "README.md").read_bytes()
    for path in committed:
        redrawn = (tmp_path / "laptop" / path.name).read_bytes()
        assert path.suffix in (".png", ".pdf") or redrawn == path.read_bytes(), path.name


def test_reproduce_with_no_data_leaves_the_laptop_scale_as_it_is(tmp_path):
    """`test_records.py` checks every trained item. These are the measured ones, and Table 4."""
    ignored = shutil.ignore_patterns("spool", "checkpoints", "notebooks", "*.png", "*.pdf")
    folder = shutil.copytree(LAPTOP, tmp_path / "laptop", ignore=ignored)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    items = "theory,rsd_table3,rsd_table4,rsd_overhead"
    done = make("reproduce", tmp_path, SCALE="laptop", OUTPUT=tmp_path, ONLY=items)
    assert done.returncode == 0, done.stderr
    assert "Kept the earlier rsd_table4 results on dSprites." in done.stderr
    assert "Kept the earlier rsd_data results on Pointing'04. pointing04 is absent." in done.stderr
    assert [path.name for path, content in before.items() if path.read_bytes() != content] == []


def test_a_format_1_folder_is_drawn_and_called_stale(tmp_path):
    shutil.copytree(ROOT / "tests" / "files" / "records_1", tmp_path / "laptop")
    done = make("figures", tmp_path, SCALE="laptop", OUTPUT=tmp_path, ONLY="rsd_table6")
    assert done.returncode == 0, done.stderr
    assert "Stale: rsd_table6 on Pointing'04: its runs are of format 1" in done.stdout
    table = pd.read_csv(tmp_path / "laptop" / "rsd_table6.csv", index_col=0)
    runs = dgr.read_records(tmp_path / "laptop").query("data == 'pointing04' and method == 'erm'")
    assert np.isclose(table.loc["Source only", "Average"], runs["mae"].item(), rtol=1e-4)


def test_train_on_a_bare_machine(tmp_path):
    """The command and its workers find none of the packages that a bare GPU image lacks."""
    (tmp_path / "sitecustomize.py").write_text(HIDE_PACKAGES)
    options = ["--scale=smoke", "--only=rsd_table4,rsd_table5", f"--output={tmp_path}"]
    done = subprocess.run(
        [sys.executable, "-m", "dgr", "train", *options],
        cwd=ROOT,
        env=no_data(tmp_path) | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Not run: JDOT. It needs the POT" in done.stdout and "Not run: MPI3D" in done.stdout
    runs = dgr.read_records(tmp_path / "smoke")
    assert {"constant", "tca", "rsd_bmp"} < set(runs["method"]) and runs["mae"].gt(0).all()


def test_report_keeps_text_as_text(tmp_path):
    generator = np.random.default_rng(0)
    label, site = "租金 $(shell false) `x` <b>", "<script>alert(1)</script>"
    table = pd.DataFrame({"面积 $x^$": generator.random(45), "区": [site, "$a_$", "浦东"] * 15})
    table[label] = 10 * table.iloc[:, 0] + generator.normal(0, 0.1, 45)
    data, out = tmp_path / "my 'rents'.csv", tmp_path / "out"
    table.to_csv(data, sep=";", decimal=",", index=False)
    done = make("report", tmp_path, DATA=data, LABEL=label, DOMAIN="区", TARGET=data, OUTPUT=out)
    assert done.returncode == 0, done.stderr
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "ridge" in page
    assert dgr.load(out / "model.dgr").score(table, table[label]) > 0.99
    assert np.allclose(pd.read_csv(out / "predictions.csv")["prediction"], table[label], atol=1)


def test_report_names_a_missing_image(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("file,age,site\n" + "a.png,1,x\nb.png,2,y\n" * 2)
    options = {"DATA": tmp_path / "list.csv", "LABEL": "age", "DOMAIN": "site"}
    done = make("report", tmp_path, OUTPUT=tmp_path, **options)
    assert done.returncode and "Cannot read the image" in done.stderr and "b.png" in done.stderr
