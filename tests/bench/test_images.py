"""`gpuvitals bench --images`, as a process, on very large photographs and unusual files."""

import io
import json
import os
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.bench import deep_files
from tests.bench.running import bench

pytestmark = pytest.mark.xdist_group("bench-images")
QUICK = "--duration=100ms", "--rate=10", "--json"
GRADIENT = np.linspace(0, 1, 32 * 32).reshape(32, 32)


def report_of(folder, *flags, **options):
    done = bench(folder, "--images", folder, *QUICK, *flags, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def jpeg_header(width, height, bits=8):
    """It has too few pixels to decode, so any reason but that one comes from the header."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
    before, after = file.getvalue().split(b"\xff\xc0\x00\x11")
    return before + b"\xff\xc0\x00\x11" + struct.pack(">BHH", bits, height, width) + after[5:-4]


def test_a_200_megapixel_jpeg_is_measured_in_every_process(tmp_path):
    """It is grey, which takes a quarter of the memory and less time."""
    Image.new("L", (16320, 12240), 90).save(tmp_path / "phone.jpg")
    report = report_of(tmp_path, "--workers=1", "--variant=processes", "--variant=reduced")
    assert (report["images"], report["unreadable"]) == (1, {})
    assert report["megapixels"] == pytest.approx(199.7568)
    memory = {each["variant"]: each["peak_memory_bytes"] / 1e6 for each in report["results"]}
    assert memory["reduced"] < 200 < memory["synchronous"] < 400, "one copy of the pixels at most"


def test_each_file_is_measured_or_skipped_with_its_reason(tmp_path):
    readable = {name: make(GRADIENT) for name, make in deep_files.READABLE.items()}
    readable["16-bit-color.png"] = deep_files.png(deep_files.color(GRADIENT) * 65535)
    skipped = {name: (make(GRADIENT), why) for name, (make, why) in deep_files.SKIPPED.items()}
    gif_frame = b"," + struct.pack("<4H", 0, 0, 65535, 65535) + b"\0\2\0;"
    skipped |= {
        "just-over.jpg": (jpeg_header(20000, 12501), "it has 251 megapixels, and the limit is 250"),
        "far-over.jpg": (
            jpeg_header(60000, 50000),
            "it has 3,000 megapixels, and the limit is 250",
        ),
        "frame.gif": (
            b"GIF89a\1\0\1\0\0\0\0" + gif_frame,
            "it has 4,295 megapixels, and the limit",
        ),
        "12-bit.jpg": (jpeg_header(8, 8, bits=12), "more than 8 bits a channel"),
        "renamed.jpg": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "cannot read HEIC"),
        "IMG_1.HEIC": (b"", "cannot read HEIC; export it as JPEG (2 more like it)"),
        "IMG_4.dng": (b"", "raw files; export it as JPEG"),
    }
    files = readable | {name: data for name, (data, _) in skipped.items()}
    for name, data in (files | {"IMG_2.heic": b"", "IMG_3.heif": b""}).items():
        (tmp_path / name).write_bytes(data)

    report = report_of(tmp_path, "--variant=synchronous", "--sample=100", "--rate=100")
    reasons = {Path(path).name: reason for path, reason in report["unreadable"].items()}
    assert reasons.keys() == skipped.keys()
    for name, (_, why) in skipped.items():
        assert why in reasons[name], name
    assert report["images"] == len(readable)


def test_the_default_workers_fit_the_memory_unless_a_baseline_had_more(tmp_path):
    """Each worker may hold 12 MB of this photograph, so half of 80 MB is enough for three."""
    Image.new("RGB", (1000, 1000)).save(tmp_path / "photo.jpg")
    pages = 80_000_000 // os.sysconf("SC_PAGE_SIZE")
    small_machine = (
        "import os; real = os.sysconf; os.sched_getaffinity = lambda _: set(range(4));"
        f"os.sysconf = lambda name: {pages} if name == 'SC_PHYS_PAGES' else real(name);"
        "from gpuvitals.cli import main; main()"
    )
    program = sys.executable, "-c", small_machine
    report = report_of(tmp_path, "--variant=synchronous", program=program)
    assert report["workload"]["workers"] == 3

    report["workload"]["workers"] = 4
    report["results"][0] |= {"items_per_second": 1e-6, "p99_seconds": 1e6}
    (tmp_path / "baseline.json").write_text(json.dumps(report))
    flags = "--variant=synchronous", "--baseline", tmp_path / "baseline.json"
    done = bench(tmp_path, "--images", tmp_path, *QUICK, *flags, program=program)
    assert done.stderr.startswith("No regression")
    assert json.loads(done.stdout)["workload"]["workers"] == 4
