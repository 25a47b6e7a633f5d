"""Pillow programs that know nothing of gpuvitals, and how the metrics follow their children."""

import pytest
from PIL import Image, features

import gpuvitals
from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.xdist_group("run-pillow")

THUMBNAIL = """
    import io, sys
    from PIL import Image

    def thumbnail(_=None):
        with Image.open(sys.argv[1]) as image:
            image.resize((32, 32)).save(io.BytesIO(), "JPEG")
    """


def each(count):
    return {"decode": count, "resize": count, "compress": count}


@pytest.fixture
def photo(photographs):
    return photographs / "rocket.jpg"


def test_each_image_counts_once_and_comes_out_the_same(node, tmp_path, photo):
    kinds = {"jpg": "CMYK", "png": "RGBA", "gif": "P", "tiff": "RGB", "bmp": "L"}
    kinds |= {kind: "RGB" for kind in ("webp", "avif") if features.check(kind)}
    small = Image.open(photo).resize((128, 96))
    for kind, mode in kinds.items():
        compressed = {"compression": "tiff_lzw"} if kind == "tiff" else {}
        small.convert(mode).save(tmp_path / f"image.{kind}", **compressed)
    body = """
        import hashlib, io, pickle, sys
        from PIL import Image

        for path in sys.argv[1:]:
            Image.open(path).size  # never decoded
            with Image.open(path) as image:
                image.thumbnail((16, 16))
                image.load(), image.getpixel((0, 0)), pickle.loads(pickle.dumps(image)).load()
                image.convert("RGBA").save(saved := io.BytesIO(), "ICO", sizes=[(4, 4), (8, 8)])
                print(hashlib.sha256(saved.getvalue()).hexdigest())
        """
    command = [PYTHON, script(tmp_path, "formats.py", body), *tmp_path.glob("image.*")]
    done = node.run(*under_run(), *command)
    assert (done.stdout, done.stderr) == (node.run(*command).stdout, "")
    assert node.items("formats.py") == each(len(kinds))


@pytest.mark.parametrize(
    ("stage", "call"), [("resize", "resize((8, 8))"), ("compress", "save(io.BytesIO(), 'BMP')")]
)
def test_a_lazy_decode_is_not_charged_to_the_call_that_triggers_it(
    node, tmp_path, photo, stage, call
):
    body = f"""
        import io, sys, time
        from PIL import Image

        class SlowDisk(io.BytesIO):
            delays = []

            def read(self, *size):
                time.sleep(self.delays.pop() if self.delays else 0)
                return super().read(*size)

        image = Image.open(SlowDisk(open(sys.argv[1], "rb").read()))
        SlowDisk.delays.append(0.3)
        began = time.monotonic()
        image.{call}
        print(time.monotonic() - began)
        """
    done = node.run(*under_run(), PYTHON, script(tmp_path, f"lazy_{stage}.py", body), photo)
    scrape, pipeline = node.settled(), f"lazy_{stage}.py"
    assert scrape.by("stage", "stage_items_total", pipeline=pipeline) == {"decode": 1, stage: 1}
    seconds = scrape.by("stage", "stage_duration_seconds_sum", pipeline=pipeline)
    assert seconds["decode"] >= 0.3
    assert 0 < seconds[stage] <= float(done.stdout) - seconds["decode"]


def test_a_bad_image_is_one_error_of_decode(node, tmp_path, photo):
    body = """
        import io, sys
        from PIL import Image

        whole = open(sys.argv[1], "rb").read()
        for data, size in (b"text", 8), (whole[:5000], 8), (whole, -8):
            try:
                Image.open(io.BytesIO(data)).resize((size, size))
            except Exception as error:
                print(type(error).__name__)
        """
    done = node.run(*under_run(), PYTHON, script(tmp_path, "bad.py", body), photo)
    assert done.stdout.split() == ["UnidentifiedImageError", "OSError", "ValueError"]
    scrape = node.settled()
    assert scrape.by("stage", "stage_items_total", pipeline="bad.py") == {"decode": 3, "resize": 1}
    assert scrape.by("stage", "stage_errors_total", pipeline="bad.py") == {"decode": 2, "resize": 1}


def test_children_of_every_kind_are_followed(node, tmp_path, photo):
    body = """
        import multiprocessing, subprocess
        from concurrent.futures import ThreadPoolExecutor

        if __name__ == "__main__":
            thumbnail()
            if len(sys.argv) == 2:
                for method in ("fork", "spawn", "forkserver"):
                    with multiprocessing.get_context(method).Pool(2) as pool:
                        pool.map(thumbnail, range(10))
                with ThreadPoolExecutor(4) as pool:
                    list(pool.map(thumbnail, range(10)))
                subprocess.run([sys.executable, "-m", "family", sys.argv[1], "child"], check=True)
        """
    script(tmp_path, "family.py", THUMBNAIL, body)
    done = node.run(*under_run(), PYTHON, "-m", "family", photo, cwd=tmp_path)
    assert not done.stderr
    assert node.items("family") == each(42) | {"task": 30, "task_2": 10}


def test_names_and_objectives_are_flags(node, tmp_path, photo):
    name = 'say "cheese"\n写真'
    flags = ["--pipeline", name, "--variant=b", "--p95", "resize=1us", "--p99", "resize=1h"]
    path = script(tmp_path, "named.py", THUMBNAIL, "thumbnail()")
    node.run(*under_run(*flags), "sh", "-c", '"$@"; "$@"', "-", PYTHON, path, photo)
    scrape, labels = node.settled(), {"pipeline": name, "variant": "b", "stage": "resize"}
    assert scrape.by("objective", "stage_objective_seconds", **labels) == {"p95": 1e-6, "p99": 3600}
    assert scrape.by("objective", "stage_over_objective_total", **labels) == {"p95": 2, "p99": 0}


def test_an_integration_that_is_off_leaves_its_library_untouched(node, tmp_path, photo):
    body = "thumbnail(); assert not hasattr(Image.Image.resize, '__wrapped__')"
    path = script(tmp_path, "off.py", THUMBNAIL, body)
    node.run(*under_run("--disable=pillow"), PYTHON, path, photo)
    assert node.items("off.py") == {}


@pytest.mark.parametrize(
    ("files", "imports"),
    [
        ({"PIL/Image.py": "def open(): ...", "PIL/ImageFile.py": ""}, "PIL.Image, PIL.ImageFile"),
        ({"cv2/core.py": ""}, "cv2"),
        ({"torch/cuda.py": ""}, "torch"),
    ],
    ids=["pillow", "opencv", "torch"],
)
def test_a_version_that_we_do_not_understand_is_left_alone(node, tmp_path, files, imports):
    library = imports.partition(".")[0]
    for name, text in (files | {f"{library}/__init__.py": "__version__ = '99.1'"}).items():
        script(tmp_path, name, text)
    body = f"""
        import sys, {imports}
        modules = [module for name, module in sys.modules.items() if name.startswith("{library}")]
        assert not any(hasattr(v, "__wrapped__") for m in modules for v in vars(m).values())
        """
    done = node.run(*under_run(), PYTHON, script(tmp_path, "future.py", body))
    (line,) = done.stderr.splitlines()
    assert f"{library} 99.1 is not built as gpuvitals expects" in line


def test_instrument_does_the_same_from_code_and_can_be_called_again(node, tmp_path, photo):
    body = """
        import multiprocessing, gpuvitals

        if __name__ == "__main__":
            thumbnail()
            gpuvitals.instrument("notebook", p99={"decode": 0.5})
            gpuvitals.instrument("notebook", p99={"decode": 0.5})
            thumbnail()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(thumbnail, range(2))
            gpuvitals.instrument("notebook", disable=["pillow"])
            thumbnail()
            gpuvitals.instrument("second try")
            thumbnail()
        """
    node.run(PYTHON, script(tmp_path, "cells.py", THUMBNAIL, body), photo)
    assert node.items("notebook") == each(3) | {"task": 2}
    assert node.items("second try") == each(1)
    objectives = node.settled().by("stage", "stage_objective_seconds", pipeline="notebook")
    assert objectives == {"decode": 0.5}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"p99": 0.5}, "by stage"),
        ({"p99": {"resize": float("nan")}}, "above 0 seconds"),
        ({"disable": "PIL"}, "no integration 'PIL'"),
    ],
)
def test_instrument_refuses_bad_options(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        gpuvitals.instrument(**options)
