"""The package works when installed from a git URL, outside the checkout and without nbdev.

So does the tutorial on adding a method.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
PROGRAM = """
import importlib, pkgutil, sys
for name in ("nbdev", "fastcore", "papermill", "IPython", "pytest", "hypothesis", "distributed"):
    sys.modules[name] = None
import numpy as np, dgr
assert dgr.__file__.startswith(sys.argv[1]), dgr.__file__
for module in pkgutil.walk_packages(dgr.__path__, "dgr."):
    if module.name != "dgr.commands.notebooks":
        importlib.import_module(module.name)
X = np.random.default_rng(0).normal(size=(200, 2))
dgr.DomainRegressor("erm", max_steps=80).fit(X, X[:, 0]).save("model.dgr")
assert dgr.load("model.dgr").score(X, X[:, 0]) > 0.9
"""


def test_a_wheel_built_from_a_git_url(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "dgr", source / "dgr", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("settings.ini", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    records = Path("figures", "laptop", "records")
    shutil.copytree(
        ROOT / records, source / records, ignore=shutil.ignore_patterns("spool", "chec*")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=source, check=True)

    pip = [sys.executable, "-m", "pip", "--quiet"]
    url = f"git+{source.as_uri()}"
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, url], check=True)
    (wheel,) = tmp_path.glob("dgr-*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    cells = json.loads((ROOT / "nbs/tutorials/02_your_own_method.ipynb").read_bytes())["cells"]
    tutorial = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    subprocess.run(
        [sys.executable, "-c", "\n".join([PROGRAM, *tutorial]), site],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site), "MPLBACKEND": "Agg", "DOWNLOAD": "0"},
        check=True,
    )
    assert (site / "dgr" / "py.typed").exists()

    rows = [f"{k % 7},{k % 4},{2 * (k % 7)}" for k in range(40)]
    (tmp_path / "rents.csv").write_text("\n".join(["area,town,rent", *rows]))
    for command in [
        "report --data rents.csv --label rent --domain town --folder out",
        "predict out/model.dgr rents.csv --output predictions.csv",
    ]:
        environment = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run(
            [site / "bin" / "dgr", *command.split()], cwd=tmp_path, env=environment, check=True
        )
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert (predictions["prediction"] - predictions["rent"]).abs().max() < 0.1
    assert "beats guessing" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
