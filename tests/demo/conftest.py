import pytest

from rig.demo import start_demo


@pytest.fixture
def demo(workdir, stack):
    """`demo(*flags)` starts `gpuvitals demo`, with its temporary files under `workdir/tmp`."""
    started = []

    def start(*flags, **options):
        started.append(stack.enter_context(start_demo(workdir, *flags, **options)))
        return started[-1]

    yield start
    for exporter in started:
        print(exporter.log)  # shown if the test has failed
