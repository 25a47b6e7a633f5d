"""A whole benchmark: the sample, then each variant in turn."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.progress import Progress

from gpuvitals.bench import sample, workers
from gpuvitals.bench.baseline import Baseline
from gpuvitals.bench.measure import PHASES, measure
from gpuvitals.bench.results import BenchReport, Regression, Result, Workload
from gpuvitals.bench.variant_run import VariantRun, recipe_of
from gpuvitals.bench.variants import REFERENCE
from gpuvitals.demo.thumbnails import photographs
from gpuvitals.demo.workspace import Workspace
from gpuvitals.settings import SetupError

_PAINTED_COUNT, _PAINTED_SIZE = 4, (4000, 3000)


class BenchOptions(NamedTuple):
    images: Path | None
    sample: int
    variants: Sequence[str]
    size: int
    workers: int | None
    seconds: float
    rate: float | None


def run(options: BenchOptions, baseline: Baseline | None, progress: Progress) -> BenchReport:
    names = REFERENCE, *options.variants
    if baseline and baseline.figures.keys().isdisjoint(names):
        raise SetupError(f"the baseline {baseline.path} has none of these variants")
    with Workspace("bench") as workspace:
        if options.images:
            found, unsupported = photographs.search(options.images)
            images = sample.spread(found, options.sample)
        else:
            count = min(options.sample, _PAINTED_COUNT)
            painted = photographs.paint(workspace.path, count, _PAINTED_SIZE)
            images = list(progress.track(painted, count, description="Painting photographs"))
            unsupported = {}
        worker_count = options.workers or _default_workers(images, baseline)
        recipes = {name: recipe_of(name, options.size, worker_count) for name in names}
        task = progress.add_task("Comparing quality", total=len(images))
        chosen = sample.examine(
            images, recipes[REFERENCE], recipes.values(), partial(progress.advance, task)
        )
        workload = Workload(chosen.sha256() if options.images else None, options.size, worker_count)
        rate = options.rate
        if baseline:
            baseline.check_comparable(workload, rate)
            rate = baseline.arrivals_per_second

        paths = [str(path) for path in chosen.images]
        task = progress.add_task("", total=PHASES * len(recipes))
        results: list[Result] = []
        regressions: list[Regression] = []
        for name, recipe in recipes.items():
            progress.update(task, description=f"Measuring {name}")
            variant_run = VariantRun(name, paths, options.size, worker_count, options.seconds, rate)
            attempt = partial(measure, variant_run, chosen.worst_psnr_db[recipe])
            result, rate = attempt(partial(progress.advance, task))
            # A regression must show twice, so that a burst of other work on the machine is not
            # mistaken for one.
            if baseline and (suspects := {each.figure for each in baseline.regressions(result)}):
                progress.update(task, description=f"Measuring {name} again")
                result, _ = attempt(lambda: None)
                regressions += [r for r in baseline.regressions(result) if r.figure in suspects]
            results.append(result)
    assert rate is not None
    unreadable = chosen.unreadable | unsupported
    return BenchReport(
        workload, len(paths), chosen.megapixels, unreadable, rate, results, regressions
    )


def _default_workers(images: Sequence[Path], baseline: Baseline | None) -> int:
    cores = workers.by_cores()
    if baseline and baseline.workload.workers == cores:
        return cores  # That run had the memory for them, and fewer would not compare with it.
    return min(cores, workers.by_memory(images))
