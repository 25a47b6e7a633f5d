"""The pools of concurrent.futures and multiprocessing."""

import venv

import pytest

from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.xdist_group("run-pools")

POOLS = """
    import concurrent.futures as futures, multiprocessing, multiprocessing.pool, os, sys, time

    def task(number):
        while not os.path.exists(sys.argv[2]):
            time.sleep(0.02)
        return 1 // (number != 3) * number

    def outcome(get):
        try:
            return get()
        except ZeroDivisionError:
            return "bad"

    def submit(pool): return [pool.submit(task, n).result for n in range(10)]
    def apply(pool): return [pool.apply_async(func=task, args=[n]).get for n in range(10)]
    def imap(pool): return [pool.imap(task, range(10)).next] * 10

    if __name__ == "__main__":
        spawn = multiprocessing.get_context("spawn")
        make, start = {
            "threads": (futures.ThreadPoolExecutor, submit),
            "processes": (lambda size: futures.ProcessPoolExecutor(size, spawn), submit),
            "pool": (multiprocessing.get_context("fork").Pool, imap),
            "thread-pool": (multiprocessing.pool.ThreadPool, apply),
        }[sys.argv[1]]
        with make(2) as pool:
            print([outcome(get) for get in start(pool)], flush=True)
        input()
    """


@pytest.mark.parametrize("kind", ["threads", "processes", "pool", "thread-pool"])
def test_the_backlog_is_a_queue_and_the_tasks_a_stage(node, tmp_path, kind):
    command = [PYTHON, script(tmp_path, "pools.py", POOLS), kind, tmp_path / "go"]

    def figures(scrape):
        names = "queue_depth", "stage_workers", "stage_in_flight", "stage_items_total"
        return [scrape.value(name, pipeline=kind) for name in names]

    with node.start(*under_run("--pipeline", kind), *command) as program:
        node.exporter.scrape_until(lambda scrape: figures(scrape) == [8, 2, 2, 0], 120)
        (tmp_path / "go").touch()
        program.wait_for_log(r"\]")
        scrape = node.exporter.scrape_until(lambda scrape: figures(scrape)[::3] == [0, 10])
        program.finish()
    assert program.log == "[0, 1, 2, 'bad', 4, 5, 6, 7, 8, 9]\n"
    assert scrape.value("stage_errors_total", pipeline=kind, stage="task") == 1
    assert scrape.value("queue_info", pipeline=kind, queue="backlog", consumer="task") == 1


def test_pools_are_told_apart_by_where_they_are_used(node, tmp_path):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        for _ in range(20):
            with ThreadPoolExecutor(2) as first, ThreadPoolExecutor(2) as second:
                first.submit(int)
                list(second.map(abs, range(3)))
        for number in range(20):
            exec("\\n" * number + "ThreadPoolExecutor().submit(int).result()")
        """
    node.run(*under_run(), PYTHON, script(tmp_path, "places.py", body))
    assert node.items("places.py") == {"task": 20, "task_2": 60} | {
        f"task_{number}": 1 for number in range(3, 9)
    }


def test_workers_that_lack_the_client_still_run_their_tasks(node, tmp_path):
    body = """
        import multiprocessing, os
        if __name__ == "__main__":
            del os.environ["PYTHONPATH"]
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(abs, [-1, -2]))
        """
    venv.create(tmp_path / "empty")
    command = [tmp_path / "empty/bin/python", script(tmp_path, "unfollowed.py", body)]
    done = node.run(*under_run(), *command)
    assert (done.stdout, done.stderr) == ("[1, 2]\n", "")


def test_a_map_over_tiny_items_is_not_timed_for_long(node, tmp_path):
    body = """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(sum(pool.map(abs, range(400_000))))
        """
    done = node.run(*under_run(), PYTHON, script(tmp_path, "tiny.py", body))
    assert int(done.stdout) == sum(range(400_000))
    assert 0 < node.items("tiny.py")["task"] < 40_000
