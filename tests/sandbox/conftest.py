import shutil
import tempfile
from contextlib import contextmanager

import pytest

from tests.sandbox.podman import Podman
from tests.support.processes import processes_with
from tests.support.waiting import eventually
from tests.support.workspaces import sh


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home with a decoy in it. The library keeps its own folders there."""
    (home := tmp_path / "home").mkdir()
    (home / "decoy").write_text("a private decoy\n")
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def repo(workdir):
    sh(workdir, "echo hello > README; git init -q; git add -A; git commit -qm Start")
    return workdir.resolve()


@pytest.fixture(scope="session")
def podman():
    if not (shutil.which("podman") and shutil.which("runc")):
        pytest.skip("Podman is not installed: apt-get install podman runc")
    with engine_folder() as folder:
        yield Podman(folder).make_image()


@pytest.fixture(params=["bubblewrap", "podman"])
def sandbox(request):
    found = request.getfixturevalue(request.param)
    return found.sandbox() if request.param == "podman" else found


@contextmanager
def engine_folder():
    """A folder for Podman's store, which takes no long path."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder
        # Podman goes on clearing a container's files after it has stopped listing it.
        eventually(lambda: not processes_with(folder))


def homes(home):
    return sorted(home.glob(".local/share/langgraph-acp/sandboxes/homes/*"))
