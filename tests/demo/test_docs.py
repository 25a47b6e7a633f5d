"""The pages on the demo and the benchmark say what the code does."""

import re
import sys

from click.testing import CliRunner

from gpuvitals.bench.variants import VARIANTS
from gpuvitals.cli.commands import bench
from gpuvitals.demo.scenarios import SCENARIOS
from rig.processes import Process
from rig.repository import ROOT

SCENARIOS_PAGE = ROOT / "docs/reference/demo-scenarios.md"


def section(page, heading):
    return (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def test_the_table_of_scenarios_is_complete():
    assert re.findall(r"(?m)^\| `(.+?)`", SCENARIOS_PAGE.read_text()) == list(SCENARIOS)


def test_the_benchmarks_help_describes_every_variant():
    listed = CliRunner().invoke(bench.command, ["--help"]).output.partition("Variants:")[2]
    described = [(name, variant.description) for name, variant in VARIANTS.items()]
    assert re.findall(r"(\S+) +(.+)", listed) == described


def test_the_alerts_to_expect_exist():
    rules = "".join(path.read_text() for path in ROOT.glob("alerts/*.rules.yml"))
    named = set(re.findall(r"`([A-Z][a-z]\w+)`", SCENARIOS_PAGE.read_text()))
    assert set() < named <= set(re.findall(r"alert: (\w+)", rules))


def test_the_guides_program_reports_both_variants(serve, photographs, stack, tmp_path):
    text = section("slow-resize.md", "4. Roll it out as a second variant")
    program = re.search(r"(?s)```python\n(.*?)```", text)[1] + (
        "random.seed(1)\n"
        f"made = [thumbnail({str(photographs / 'retina.jpg')!r}) for _ in range(10)]\n"
        "assert {Image.open(io.BytesIO(each)).size for each in made} == {(256, 256)}\n"
        "assert len(set(made)) == 2, 'the variants do the same'\n"
    )
    exporter = serve("--collect.interval=100ms")
    env = {"GPUVITALS_DIR": exporter.pipeline_dir, "REDUCED_SHARE": 0.5}
    job = stack.enter_context(Process([sys.executable, "-c", program], tmp_path / "log", env))
    assert job.popen.wait(60) == 0, job.log
    scrape = exporter.scrape_until(
        lambda scrape: sum(scrape.by("variant", "pipeline_items_total").values()) == 10
    )
    assert scrape.by("variant", "pipeline_items_total") == {"reduced": 6, "default": 4}
