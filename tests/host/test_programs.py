import subprocess
import sys

import pytest

from gpuvitals.programs import program_name, program_of


@pytest.mark.parametrize(
    ("argv", "name"),
    [
        (["python", "train.py", "--token", "secret"], "train.py"),
        (["/opt/venv/bin/python3.11", "-u", "/src/my job/train.py"], "train.py"),
        (["python3.13t", "-X", "faulthandler", "-Wignore", "-OO", "train.py"], "train.py"),
        (["python", "-m", "vllm.entrypoints.api_server", "x.py"], "vllm.entrypoints.api_server"),
        (["python", "-um", "serve"], "serve"),
        (["python", "-mserve"], "serve"),
        (["python", "--check-hash-based-pycs", "never", "a.py"], "a.py"),
        (["python", "/opt/venv/bin/torchrun", "train.py"], "torchrun"),
        (["python", "/src/trainer/__main__.py"], "trainer"),
        (["python", "/src/trainer/"], "trainer"),
        (["python", "-c", "password = 1"], "inline"),
        (["python", "-", "argument"], "interactive"),
        (["python"], "interactive"),
        (["python", "-m"], "unknown"),
        (["./gpu_burn", "60"], "gpu_burn"),
        (["java", "-Xmx4g", "-jar", "/srv/ranker.jar"], "ranker.jar"),
        (["julia", "--threads", "4", "solve.jl"], "solve.jl"),
        (["gunicorn: worker [app]"], "gunicorn"),
        (["[celeryd: w@host:ForkPoolWorker-1]"], "celeryd"),
        (["ray::Trainer.step"], "ray::Trainer.step"),
        (["python train.py --rank 3"], "train.py"),
        (["x" * 500], "x" * 64),
        (["python", "-c", "from multiprocessing.spawn import spawn_main"], None),
        (["python", "-c", "import sys; from multiprocessing.forkserver import main"], None),
        (["python", "-m", "joblib.externals.loky.backend.popen_loky_posix"], None),
        ([" "], None),
        ([], None),
    ],
)
def test_a_command_line_is_named_for_its_script_or_module(argv, name):
    assert program_name(argv) == name


def test_a_process_that_has_gone_is_unknown(tmp_path):
    assert program_of(4100001, tmp_path) == "unknown"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_real_workers_have_their_parents_name(tmp_path, method):
    script = tmp_path / "trainer.py"
    script.write_text(
        "import multiprocessing\n"
        "from gpuvitals.programs import own_program\n"
        "if __name__ == '__main__':\n"
        f"    with multiprocessing.get_context({method!r}).Pool(1) as pool:\n"
        "        print(own_program(), pool.apply(own_program))\n"
    )
    output = subprocess.check_output([sys.executable, script], text=True)
    assert output.split() == ["trainer.py", "trainer.py"]
