"""Under `gpuvitals run` a program's arguments, streams, signals and exit code stay its own."""

import os
import shutil
import signal

import pytest

from rig.processes import is_running
from rig.waiting import wait_for
from tests.run.rig import PYTHON, Node, script, under_run

either_way = pytest.mark.parametrize("flags", [(), ("--summary",)], ids=["plain", "summary"])


@pytest.fixture
def bare(workdir):
    """A node with no exporter."""
    return Node(workdir)


@either_way
def test_arguments_streams_and_exit_code(bare, flags):
    code = """
import os, sys
sys.stdout.buffer.write(sys.stdin.buffer.read() + os.fsencode("|".join(sys.argv[1:])))
print("complaint", file=sys.stderr)
sys.exit(7)
"""
    words = ["--summary", "--", "a b", "", "$HOME *", "日本語\udcff"]
    done = bare.run(*under_run(*flags)[:-1], PYTHON, "-c", code, *words, stdin=b"\0in", status=7)
    assert done.stdout == "\0in" + "|".join(words)
    assert done.stderr.splitlines()[: 1 if flags else None] == ["complaint"]


@either_way
@pytest.mark.parametrize("start", [(), ("env", "--ignore-signal=HUP,INT")], ids=["shell", "nohup"])
def test_it_starts_with_the_signals_and_files_that_it_would_have_had(bare, flags, start):
    show = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; exec ls /proc/self/fd"]
    assert bare.run(*start, *under_run(*flags), *show).stdout == bare.run(*start, *show).stdout


@either_way
@pytest.mark.parametrize("closed", ["2>&-", "<&- >&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize(("words", "status"), [(["sh", "-c", "exit 7"], 7), (["pyhton"], 127)])
def test_closed_streams_leave_the_exit_code_alone(bare, flags, closed, words, status):
    done = bare.run("sh", "-c", f'"$@" {closed}', "sh", *under_run(*flags), *words, status=status)
    assert not done.stdout


@either_way
def test_a_death_by_signal_shows_as_one(bare, flags):
    bare.run(*under_run(*flags), "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)


def test_with_a_summary_each_signal_arrives_once(bare, tmp_path):
    body = """
        import signal
        awaited = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        print("ready", flush=True)
        while (number := signal.sigwait(awaited)) != signal.SIGTERM:
            print(number.name, flush=True)
        raise SystemExit(3)
        """
    command = [*under_run("--summary"), PYTHON, script(tmp_path, "signals.py", body)]
    with bare.start(*command, start_new_session=True) as program:
        program.wait_for_log("ready")
        os.killpg(program.pid, signal.SIGINT)  # as Ctrl-C does
        program.wait_for_log("SIGINT")
        os.kill(program.pid, signal.SIGUSR1)
        program.wait_for_log("SIGUSR1")
        assert program.stop() == 3
    assert program.log.startswith("ready\nSIGINT\nSIGUSR1\ngpuvitals")


def test_with_a_summary_a_kill_leaves_no_process(bare):
    command = [*under_run("--summary"), "sh", "-c", 'echo "$GPUVITALS_DIR ready"; exec sleep 600']
    with bare.start(*command) as program:
        folder = program.wait_for_log("(.+)/segments ready")[1]
        children = program.children()
        program.popen.kill()
    assert children
    wait_for(lambda: not any(map(is_running, children)))
    shutil.rmtree(folder)


@either_way
def test_a_command_that_does_not_exist(bare, flags):
    done = bare.run(*under_run(*flags), "pyhton", status=127)
    assert done.stderr == "gpuvitals: cannot run 'pyhton': command not found\n"


@pytest.mark.parametrize(
    ("mode", "status", "cause"),
    [
        (0o644, 126, "permission denied; put `python` before it"),
        (0o755, 127, "the interpreter on its first line does not exist"),
    ],
)
def test_a_script_that_cannot_be_executed(bare, tmp_path, mode, status, cause):
    path = script(tmp_path, "train.py", "#!/no/such/python\n")
    path.chmod(mode)
    done = bare.run(*under_run(), path, status=status)
    assert done.stderr == f"gpuvitals: cannot run '{path}': {cause}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no command to run"),
        (["--p99", "50ms", "true"], "'50ms' is not STAGE=DURATION"),
        (["--p99", "resize=fast", "true"], "'fast' is not a duration"),
        (["--p95", "resize=0", "true"], "p95 objective of resize must be above 0"),
        (["--p99", "rezise=1s", "true"], "no stage 'rezise': choose from decode, resize"),
        (["--disable", "jax", "true"], "'jax' is not one of 'pillow'"),
        (["--pipeline", "", "true"], "pipeline"),
        (["--variant", "x" * 5000, "true"], "variant"),
    ],
)
def test_bad_flags_get_one_line(bare, words, cause):
    (line,) = bare.run(*under_run()[:-1], *words, status=2).stderr.splitlines()
    assert cause in line


def test_an_isolated_python_gets_a_warning(bare):
    done = bare.run(*under_run(), PYTHON, "-X", "utf8", "-uI", "-c", "print(42)")
    assert done.stdout == "42\n"
    assert "without metrics: -I" in done.stderr


def test_the_import_system_is_as_it_would_have_been(bare, tmp_path):
    script(tmp_path, "site/sitecustomize.py", "print('their sitecustomize', flush=True)")
    body = """
        import sys, sitecustomize, threading
        print(sitecustomize.__file__, sys.path, threading.active_count())
        packages = {name.partition(".")[0] for name in sys.modules}
        print(sorted(packages - sys.stdlib_module_names - {"gpuvitals"}))
        import PIL.Image
        print(type(PIL.Image.__loader__), type(PIL.Image.__spec__.loader))
        print([name for name in sys.modules if name.startswith("PIL")])
        """
    command = [PYTHON, script(tmp_path, "show.py", body)]
    env = {"PYTHONPATH": tmp_path / "site"}
    done = bare.run(*under_run(), *command, env=env)
    # The first line comes from the Python that runs the gpuvitals command itself.
    assert done.stdout == "their sitecustomize\n" + bare.run(*command, env=env).stdout
    assert not done.stderr
    assert not os.path.exists(bare.env["GPUVITALS_DIR"])


def test_a_program_that_waits_for_all_its_threads_does_not_wait_for_ours(bare, tmp_path):
    body = """
        import concurrent.futures, threading
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(int)
        print([each.name for each in threading.enumerate()])
        """
    done = bare.run(*under_run(), PYTHON, script(tmp_path, "joins.py", body))
    assert done.stdout == "['MainThread']\n"


def test_the_programs_own_modules_come_before_those_that_the_client_uses(bare, tmp_path):
    for name in ("queue", "resource"):
        script(tmp_path, f"{name}.py", "mine = True")
    body = "import queue, resource; print(queue.mine, resource.mine)"
    assert bare.run(*under_run(), PYTHON, script(tmp_path, "app.py", body)).stdout == "True True\n"


def test_a_signal_that_the_program_waits_for_does_not_reach_our_threads(bare):
    code = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMIN})
os.kill(os.getpid(), signal.SIGRTMIN)
print(signal.sigwait({signal.SIGRTMIN}).name)
"""
    assert bare.run(*under_run(), PYTHON, "-c", code).stdout == "SIGRTMIN\n"


def test_a_forked_child_may_close_and_open_descriptors_at_once(bare, tmp_path):
    body = """
        import os, sys, time
        for _ in range(40):
            if not os.fork():
                os.closerange(3, 64)
                descriptor = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                time.sleep(0.005)
                os.write(descriptor, b".")
                os._exit(0)
            os.wait()
        """
    bare.run(*under_run(), PYTHON, script(tmp_path, "daemon.py", body), tmp_path / "out")
    assert (tmp_path / "out").read_text() == "." * 40
