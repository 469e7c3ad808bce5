"""`make bench [ONLY=name,name]` times the CPU, writes its record and draws docs/performance.md."""

import os

if __name__ == "__main__":  # before any import can start CUDA; the workers inherit it
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

from benchmarks import auto, estimator, new_site, parts, reading, record, sites, steps, sweep

BENCHMARKS = {
    "loss": steps.loss,
    "mamr": steps.mamr,
    "adaptation": steps.adaptation,
    "methods": steps.methods,
    "sweep": sweep.listings,
    "auto": auto.beside_earlier,
    "fit": estimator.fit,
    "reading": reading.beside_pandas,
    "size": estimator.size,
    "sites": sites.accuracy,
    "few_labels": new_site.few_labels,
    "instruments": new_site.instruments,
    "later_periods": new_site.later_periods,
    "photos": new_site.photos,
    "experiments": parts.experiments,
    "workers": parts.workers,
    "imports": parts.imports,
}

if __name__ == "__main__":
    record.run("python -m benchmarks", BENCHMARKS, on_gpu=False)
