import pytest

from tests.journal.rig import JournalNode


@pytest.fixture
def node(workdir):
    return JournalNode(workdir)
