"""Loaders, checkpoints and models, on the real PyTorch."""

import pytest

from tests.run.rig import PYTHON, script

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("run-training")]

PROGRAM = """
    import copy, io, pickle, time
    import gpuvitals
    gpuvitals.instrument("first")
    import torch
    from torch.utils.data import DataLoader

    class SlowFile(io.BytesIO):
        def flush(self):
            time.sleep(0.3)

    def new_model():
        return torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.ReLU(), torch.nn.Linear(2, 1))

    def loader(length, **options):
        return DataLoader(torch.ones(length, 1), **options)

    def two_loaders():
        model, training = new_model(), loader(6, num_workers=1)
        for _ in range(3):
            for batch in training:
                model(batch).sum().backward()
            with torch.no_grad():
                for batch in loader(2):
                    model(batch)

    def saving():
        for number, batch in enumerate(loader(4)):
            time.sleep(0.05)
            pickle.dumps(batch)
            if number % 2:
                torch.save(batch, SlowFile())
            time.sleep(0.05)

    def kept_iterator():
        def epoch(batches):
            for _ in range(5):
                next(batches)
                time.sleep(0.1)
        kept = []
        for _ in range(2):
            kept.append(iter(loader(5)))
            epoch(kept[-1])
            time.sleep(2)

    def look_first():
        batches = iter(loader(4))
        next(batches)
        time.sleep(2)
        for _ in batches:
            time.sleep(0.02)

    def gathered():
        def gather(batches):
            found = []
            for _ in range(1):
                found.append(next(batches, None))
            return found[0]
        batches = iter(loader(6))
        while gather(batches) is not None:
            time.sleep(0.3)

    def inference():
        model, weightless = new_model().eval(), torch.nn.ReLU().eval()
        for _ in range(3):
            weightless(model(torch.ones(1)))
        new_model()(torch.ones(1)).backward()

    def compiled():
        graphs = []
        def backend(graph, _):
            graphs.append(graph)
            return graph.forward
        classes = []
        for number in range(12):
            space = {"torch": torch}
            exec(f'''if True:
                class Model(torch.nn.Module):
                    def __init__(self):
                        super().__init__()
                        self.inner = torch.nn.Linear(1, 1)
                    def forward(self, x):
                        return self.inner(x) + {number}
                ''', space)
            classes.append(space["Model"])
        for kind in classes:
            model = torch.compile(kind().eval(), backend=backend, fullgraph=True)
            model(torch.ones(1)), model(torch.ones(1))
        print("graphs", len(graphs))

    def converted():
        model, x = new_model().eval(), torch.ones(1)
        forms = [torch.jit.script(model), torch.jit.trace(model, x), torch.fx.symbolic_trace(model)]
        forms += [torch.export.export(model, (x,)).module(), copy.deepcopy(model)]
        print("agree", all(torch.equal(form(x), model(x)) for form in forms))

    def run(loop):
        gpuvitals.instrument(loop.__name__)
        loop()

    run(two_loaders), run(saving), run(kept_iterator), run(look_first)
    run(gathered), run(inference), run(compiled), run(converted)
    input("done")
    """


@pytest.fixture(scope="module")
def ran(node):
    with node.start(PYTHON, script(node.folder, "training.py", PROGRAM)) as program:
        program.wait_for_log("done", timeout=280)
        scrape = node.settled()
        program.finish()
    assert "gpuvitals" not in program.log
    return program.log, scrape


def stages(ran, metric, pipeline):
    return ran[1].by("stage", metric, pipeline=pipeline)


def test_loaders_are_told_apart_and_the_released_series_keep_their_sums(ran):
    def by_loader(metric):
        return ran[1].by("loader", metric, pipeline="two_loaders")

    assert by_loader("loader_batches_total") == {"1": 18, "2": 6}
    assert by_loader("loader_trains") == {"1": 1, "2": 0}
    assert by_loader("loader_workers") == {"1": 1, "2": 0}
    items = stages(ran, "stage_items_total", "two_loaders")
    assert items == {"fetch": 18, "dataloader": 24, "step": 24}


def test_a_checkpoint_is_left_out_of_its_step(ran):
    assert stages(ran, "stage_items_total", "saving") == {
        "dataloader": 4,
        "step": 4,
        "checkpoint": 2,
    }
    for metric in ("stage_duration_seconds_sum", "stage_busy_seconds_total"):
        seconds = stages(ran, metric, "saving")
        assert 0.4 <= seconds["step"] < 0.6 <= seconds["checkpoint"]


@pytest.mark.parametrize(("loop", "steps"), [("kept_iterator", 8), ("look_first", 3)])
def test_what_follows_a_loop_or_comes_before_it_is_no_step(ran, loop, steps):
    assert stages(ran, "stage_items_total", loop)["step"] == steps
    assert stages(ran, "stage_busy_seconds_total", loop)["step"] < 2


def test_a_loop_that_only_gathers_batches_does_not_end_the_step(ran):
    assert stages(ran, "stage_items_total", "gathered")["step"] == 6
    assert stages(ran, "stage_duration_seconds_sum", "gathered")["step"] >= 1.8


def test_only_the_outermost_call_of_a_model_outside_training_is_a_stage(ran):
    assert stages(ran, "stage_items_total", "inference") == {"forward": 3}


def test_models_compile_and_convert_as_before(ran):
    assert "graphs 12\n" in ran[0]
    assert "agree True\n" in ran[0]
    assert stages(ran, "stage_items_total", "compiled") == {"forward": 24}
