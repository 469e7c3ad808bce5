"""The performance page is what the records say, and the records lose nothing."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import page, record
from benchmarks.timing import Absent, versus

ROOT = Path(__file__).parents[1]
NOT_ON_A_GPU_IMAGE = """
    matplotlib seaborn loky gdown transformers pyarrow ot huggingface_hub skops skorch
    python_calamine distributed nbdev fastcore papermill IPython pytest hypothesis
""".split()


def test_the_page_is_drawn_from_the_records():
    assert page.PAGE.read_text(encoding="utf-8") == page.draw(), "Run python -m benchmarks.page"


def test_every_benchmark_and_recorded_part_has_its_place_on_the_page():
    from benchmarks import __main__, gpu

    places = set(re.findall(r"\{(\w+\.\w+)\}", page.TEMPLATE.read_text(encoding="utf-8")))
    benchmarks = {"cpu": __main__.BENCHMARKS, "gpu": gpu.BENCHMARKS}
    assert places == {f"{kind}.{name}" for kind, names in benchmarks.items() for name in names}
    for kind, names in benchmarks.items():
        parts = page.read(page.RECORDS / f"{kind}.json")
        assert set(parts) <= set(names)
        for target in page.TARGETS:
            if part := parts.get(target.part.removeprefix(f"{kind}.")):
                assert page.standing(target, {target.part: part})["measured"] != "unmeasured"


@pytest.mark.parametrize(
    ("speeds", "error", "measured", "met"),
    [
        ([], 1.0, "unmeasured", ""),
        ([1.99], 1.0, "1.99x", "no"),
        ([2.0], 1.0, "2x", "must"),
        ([4.5, 3.0], 1.0, "4.5x and 3x", "must"),
        ([4.0], 0.9, "4x", "aim"),
        ([4.0], 1.01, "4x", "no: more error"),
    ],
)
def test_a_target_is_met_only_at_every_size_and_no_more_error(speeds, error, measured, met):
    errors = {"baseline's MSE": 1.0, "dgr's MSE": error}
    lines = [versus("predict", 1, 1), *(versus("fit", speed, 1) | errors for speed in speeds)]
    target = page.Target("Fit", "cpu.auto", "fit", must=2, aim=4, at_no_more_error=True)
    line = page.standing(target, {"cpu.auto": {"lines": lines}})
    assert (line["measured"], line["met"]) == (measured, met)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Runs benchmarks that yield the given lines, and returns the record's lines."""

    def run(*arguments, **lines):
        monkeypatch.setattr(sys, "argv", ["bench", f"--output={tmp_path}", *arguments])
        benchmarks = {name: lambda _, made=made: iter(made) for name, made in lines.items()}
        record.run("bench", benchmarks, on_gpu=False)
        return {name: part["lines"] for name, part in page.read(tmp_path / "cpu.json").items()}

    return run


def test_only_the_chosen_parts_are_replaced(bench, tmp_path):
    old, new = [{"time": 1.0}], [{"time": 1234.5678}]
    bench(sites=old, size=old)
    assert bench("--only=size", sites=new, size=new) == {"sites": old, "size": [{"time": 1235.0}]}
    assert "| time |\n|---|\n| 1,240 |" in (tmp_path / "performance.md").read_text(encoding="utf-8")


def test_less_data_never_replaces_more(bench):
    first, second = {"table": "first"}, {"table": "second"}
    assert bench(sites=[first, Absent("second")]) == {"sites": [first]}
    assert bench(sites=[Absent("first"), second]) == {"sites": [first]}
    assert bench(sites=[first, second]) == {"sites": [first, second]}
    assert bench(sites=[first, Absent("second")]) == {"sites": [first, second]}


def test_a_failure_is_reported_after_the_others_have_run(bench, tmp_path):
    with pytest.raises(SystemExit, match="failed: size, fit"):
        bench(size=(1 / zero for zero in [0]), fit=[{"passes": "no"}], sites=[{"time": 1.0}])
    assert list(page.read(tmp_path / "cpu.json")) == ["fit", "sites"]


def test_the_gpu_benchmarks_run_with_the_packages_of_a_bare_image(tmp_path):
    blocking = f"import sys; sys.modules.update(dict.fromkeys({NOT_ON_A_GPU_IMAGE}))"
    (tmp_path / "sitecustomize.py").write_text(blocking)
    folders = dict.fromkeys(["PYTHONPATH", "DGR_DATA", "DGR_CACHE"], str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, env=os.environ | folders, check=True)

    parts = json.loads((tmp_path / "gpu.json").read_text(encoding="utf-8"))
    verdicts = [line["passes"] for line in parts["agreement"]["lines"]]
    assert verdicts == ["yes", "yes", "not run: POT is absent"]
    assert all(parts[name]["lines"][0]["speed-up"] > 0 for name in set(parts) - {"agreement"})
    gpu_section = (tmp_path / "performance.md").read_text(encoding="utf-8").partition("On a GPU")[2]
    assert "Unmeasured" not in gpu_section
