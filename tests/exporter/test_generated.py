"""The committed rules, dashboards, chart data and tables are what the declarations give."""

from rig import generated
from rig.repository import ROOT


def test_every_generated_file_is_current():
    files = generated.files()
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert stale == [], "run `make generate`"
    assert set(ROOT.glob("alerts/*.rules.yml")) <= set(files)
