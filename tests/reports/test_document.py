"""A report's file: where it may go, how it is replaced, and how it is read again."""

import json
import math
import os
import resource

import pytest

from gpuvitals.reports import document
from gpuvitals.settings import SetupError


def write(path, data):
    document.write(path, data, script="run_report.js", title="</title>\udcff", text="</pre>\udcff")


@pytest.mark.parametrize("name", ["r.json", "r.html", "R.HTM"])
def test_any_text_and_number_comes_back_as_strict_json(tmp_path, name):
    text = '</script><!--<script type="application/json" id="data">{}</script>\u2028日本'
    write(tmp_path / name, {text: (math.nan, -math.inf, 1.5), "name": "a\udcffb"})
    assert document.read(tmp_path / name) == {text: [None, None, 1.5], "name": "a\ufffdb"}


@pytest.mark.parametrize("name", ["r.json", "r.html"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_has_been_through_windows(tmp_path, name, encoding):
    write(path := tmp_path / name, {"kind": "é"})
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert document.read(path) == {"kind": "é"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("r.pdf", "must end in .html or .json"),
        ("missing/r.html", "there is no folder"),
        ("folder.html", "it is a folder"),
        ("pipe.json", "not an ordinary file"),
        ("dangling.json", "there is no folder"),
        ("x" * 300 + ".json", "File name too long"),
        ("/proc/r.json", "cannot write the report /proc/r.json"),
    ],
    ids=lambda value: value[:20],
)
def test_a_destination_that_cannot_work_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.html").mkdir()
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "dangling.json").symlink_to("missing/r.json")
    with pytest.raises(SetupError, match=cause):
        document.check_destination(tmp_path / name)


def test_a_write_that_fails_halfway_leaves_the_earlier_report_and_nothing_else(tmp_path):
    write(path := tmp_path / "r.json", {"run": 1})
    document.check_destination(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(SetupError, match="File too large"):
            write(path, {"run": "2" * (2 << 20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert json.loads(path.read_text()) == {"run": 1}
    assert os.listdir(tmp_path) == ["r.json"]


def test_links_and_permissions_are_as_after_a_write_in_place(tmp_path):
    (tmp_path / "usual").touch()
    write(path := tmp_path / "r.json", {})
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(0o640)
    (link := tmp_path / "latest.json").symlink_to(path)
    write(link, {"run": 2})
    assert (document.read(path), path.stat().st_mode & 0o777) == ({"run": 2}, 0o640)
