"""OpenCV, torchvision, gunicorn and torchrun."""

import pytest

from rig.processes import ON_LOOPBACK, fetch, free_port
from tests.run.rig import PYTHON, script, under_run

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("run-libraries")]


def test_opencv(node, tmp_path, photographs):
    body = """
        import hashlib, pickle, sys
        import cv2
        from cv2 import resize

        class Shrinker:
            shrink = cv2.resize

        image = cv2.imread(sys.argv[1])
        small = Shrinker().shrink(resize(image, (64, 64)), dsize=(32, 32))
        written, data = cv2.imencode(".png", small)
        print(hashlib.sha256(cv2.imdecode(data, cv2.IMREAD_COLOR)).hexdigest())
        print(cv2.imwrite("small.jpg", small), cv2.imwrite("no/small.jpg", small), cv2.imread("no"))
        assert pickle.loads(pickle.dumps(cv2.resize)) is cv2.resize and "dsize" in resize.__doc__
        """
    command = [PYTHON, script(tmp_path, "opencv.py", body), photographs / "rocket.jpg"]
    done = node.run(*under_run(), *command, cwd=tmp_path)
    assert done.stdout == node.run(*command, cwd=tmp_path).stdout
    assert node.items("opencv.py") == {"decode": 3, "resize": 2, "compress": 3}
    errors = node.settled().by("stage", "stage_errors_total", pipeline="opencv.py")
    assert errors == {"decode": 1, "resize": 0, "compress": 1}


def test_torchvision(node, tmp_path, photographs):
    body = """
        import pickle, sys
        import gpuvitals, torch
        from PIL import Image
        from torchvision import io, transforms, tv_tensors
        from torchvision.transforms import v2

        resizers = [
            version.Resize((8, 8)) if whole else version.RandomResizedCrop(8)
            for version in (transforms, v2) for whole in (True, False)
        ]
        gpuvitals.instrument("tensors")
        pixels = io.read_image(sys.argv[1])
        io.decode_jpeg(io.read_file(sys.argv[1]))
        for resizer in pickle.loads(pickle.dumps(resizers)):
            resizer(pixels), resizer(tv_tensors.Image(pixels))
        io.write_png(pixels, "out.png"), io.encode_jpeg(pixels)

        gpuvitals.instrument("through pillow")
        for resizer in resizers:
            resizer(Image.open(sys.argv[1]))

        gpuvitals.instrument("eager")
        expected = resizers[0](pixels := pixels.float())
        gpuvitals.instrument("compiled")
        for resizer in resizers[0], resizers[2]:
            assert torch.equal(torch.jit.script(resizer)(pixels), expected)
            compiled = torch.compile(resizer, backend="eager", fullgraph=True)
            assert torch.equal(compiled(pixels), expected)
        torch.jit.script(io.read_image)(sys.argv[1])
        """
    path = script(tmp_path, "vision.py", body)
    done = node.run(*under_run(), PYTHON, path, photographs / "rocket.jpg", cwd=tmp_path)
    assert "gpuvitals" not in done.stderr
    assert node.items("tensors") == {"decode": 2, "resize": 8, "compress": 2}
    assert node.items("through pillow") == {"decode": 4, "resize": 4}
    assert node.items("compiled") == {}


def test_gunicorn(node, tmp_path):
    body = """
        from PIL import Image

        def app(environ, start_response):
            start_response("200 OK", [])
            return [Image.new("L", (64, 64)).resize((2, 2)).tobytes()]
        """
    script(tmp_path, "web.py", body)
    flags = ["--bind=127.0.0.1:0", "--workers=2", "--max-requests=3", "web:app"]
    command = [*under_run(), PYTHON, "-m", "gunicorn", *flags]
    with node.start(*command, cwd=tmp_path, env={"HOME": tmp_path}) as server:
        url = server.wait_for_log(r"Listening at: (\S+)")[1]
        assert [fetch(url).body for _ in range(10)] == [bytes(4)] * 10
        assert server.stop() == 0
    assert node.items("gunicorn") == {"handler": 10, "resize": 10}


def test_torchrun(node, tmp_path):
    body = """
        from torch.utils.data import DataLoader
        list(DataLoader(range(5), num_workers=1))
        """
    flags = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    torchrun = [*ON_LOOPBACK, PYTHON, "-m", "torch.distributed.run", *flags]
    node.run(*under_run(), *torchrun, script(tmp_path, "ranks.py", body))
    assert node.items("ranks.py") == {"fetch": 10, "dataloader": 10, "step": 10}
