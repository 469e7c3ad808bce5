"""Packaging. The metadata lives in settings.ini, where nbdev reads it too."""

import configparser
from pathlib import Path

import setuptools

HERE = Path(__file__).parent
ini = configparser.ConfigParser()
ini.read_string((HERE / "settings.ini").read_text(encoding="utf-8"))
project = ini.defaults()
# `dgr.benchmark` reuses the committed runs, so they are installed with the package.
RECORDS = {"dgr.laptop_records": "figures/laptop/records"}
cluster = project["cluster_requirements"].split()

setuptools.setup(
    **{key: project[key] for key in ("version", "description", "author")},
    name=project["lib_name"],
    license_expression=project["license"],
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=" + project["min_python"],
    install_requires=project["requirements"].split(),
    extras_require={"cluster": cluster, "dev": project["dev_requirements"].split() + cluster},
    packages=setuptools.find_packages(include=["dgr", "dgr.*"]) + list(RECORDS),
    entry_points={"console_scripts": ["dgr = dgr.__main__:main"]},
    package_dir={"dgr": "dgr"} | RECORDS,
    package_data={"dgr": ["py.typed"], **dict.fromkeys(RECORDS, ["*.json", "runs/*.jsonl"])},
)
