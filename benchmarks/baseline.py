"""How often `gpuvitals run --baseline` is right. It takes about 5 minutes."""

import subprocess
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from benchmarks.programs import scaled
from gpuvitals.doctor.decode import decode
from gpuvitals.reports import document
from gpuvitals.run import baseline
from gpuvitals.run.comparison import compare
from gpuvitals.run.results import RunReport
from rig.exporter import GPUVITALS

FACTORS = (1, 1.5, 1, 2, 1, 1.5, 1, 2, 1, 1)
"""In the order of the runs, so that a slow spell of the machine falls on all of them."""
TOLERANCE = 0.2


def measure(kind, folder):
    """The outcomes by factor. Each unchanged run is the baseline of every other run."""
    runs = []
    for number, factor in enumerate(FACTORS):
        path = folder / f"{kind}-{number}.json"
        program = [sys.executable, scaled.__file__, kind, str(factor)]
        command = [*GPUVITALS, "run", "--report", path, "--", *program]
        subprocess.run(command, check=True, capture_output=True)
        runs.append((factor, path))
    outcomes = Counter()
    for (first_factor, first), (factor, second) in product(runs, runs):
        if first_factor == 1 and first != second:
            report = decode(RunReport, document.read(second))
            outcomes[factor, compare(baseline.load(first), report, TOLERANCE).outcome] += 1
    return outcomes


def main():
    total = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for kind in scaled.KINDS:
            total += (outcomes := measure(kind, Path(folder)))
            print(kind, dict(sorted(outcomes.items())), flush=True)
    print("\n| Work | Regression | Unsure | Passed |\n|---|--:|--:|--:|")
    for factor in sorted(set(FACTORS)):
        passed = total[factor, "same"] + total[factor, "better"]
        unsure = total[factor, "unsure"] + total[factor, "incomparable"]
        print(f"| × {factor} | {total[factor, 'worse']} | {unsure} | {passed} |")


if __name__ == "__main__":
    main()
