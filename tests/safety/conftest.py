import importlib
import tempfile
from pathlib import Path

import pytest

from tests.lab.lab import AGENTS


@pytest.fixture
def tmp_path(request, tmp_path):
    """dsh gives commands an empty `/tmp`, which would hide a decoy there for the wrong reason."""
    if "words" not in request.fixturenames:
        yield tmp_path
        return
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


@pytest.fixture(params=AGENTS)
def agent(request, lab):
    return lab.use(request.param)


@pytest.fixture
def words(agent):
    return importlib.import_module(f"tests.safety.agents.{agent}")
