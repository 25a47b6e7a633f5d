from pathlib import Path

import pytest

from gpuvitals.exposition.dcgm.counters_file import load
from gpuvitals.settings import SetupError

FILE = """\
# A comment, with an "odd quote
  # and one that is indented,,

A ,  gauge, Plain help.
"B","counter","Quoted, with ""quotes"" and
two lines"
"# A comment that a spreadsheet has saved, quoted",,
,,
C,\tlabel, Commas, unquoted,,
A, counter, A repeat
D, Gauge,
"""
COUNTERS = (
    (4, "A", "gauge", "Plain help."),
    (5, "B", "counter", 'Quoted, with "quotes" and two lines'),
    (9, "C", "label", "Commas, unquoted"),
    (11, "D", "gauge", ""),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "counters.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it(path, encoding, newline):
    path.write_text(FILE.rstrip(), encoding, newline=newline)
    assert load(path) == COUNTERS


def test_help_cannot_spoil_a_scrape(path):
    path.write_text("A, gauge, In °C\0", "cp1252")
    assert load(path) == ((1, "A", "gauge", "In \ufffdC\\x00"),)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it names no counter"),
        (b"# A, gauge, Help\n\n", "it names no counter"),
        (b"#\nA;gauge;Help", "line 2 must be a name, a type and a help text.*'A;gauge;Help'"),
        (b"A, gauge", "line 1 must be a name"),
        (b"Help first, gauge, A", "line 1 must be a name"),
        (b"A, gauge, Help\nB, guage, Help", "line 2: the type 'guage' is none of gauge, counter"),
        (b'\nA, gauge, "Open\nB, gauge, Help\n', "line 2 is not valid CSV"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "line 1 must be a name"),
        (b"A" * 100_000, "line 1 must be a name"),
        (b"A, gauge, Help\n" * 100_000, "it is larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(SetupError, match=f"{path}: {cause}") as refusal:
        load(path)
    assert len(str(refusal.value)) < len(str(path)) + 200


def test_a_file_that_cannot_be_read(path):
    for wrong, cause in (
        (path, "No such file"),
        (path.parent, "Is a directory"),
        (Path("/dev/zero"), "larger than"),
    ):
        with pytest.raises(SetupError, match=cause):
            load(wrong)
