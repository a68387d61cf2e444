"""How the suite runs: in how many processes, in what order, and without waste in Python itself.

It is loaded through `addopts`, so that it comes before any costly import.
"""

import gc
import os
import sys

import pytest

# Without cached bytecode, each child process would compile LangGraph anew.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(50_000)  # at the default of 700, it takes a quarter of the time to import

MOST_WORKERS = 8
# A worker takes a whole file at a time, so the long ones must not come last. Those of `serving`
# mostly wait for the dev server's queue, and so alternate with files that keep a core busy.
LONGEST_FILES = [
    "agents/test_contract_results.py",
    "safety/test_decoys.py",
    "behaviour/test_real_control.py",
    "behaviour/test_sweep.py",
    "serving/test_use_stream.py",
    "sandbox/test_real_agents.py",
    "safety/test_codex.py",
    "safety/test_one_policy.py",
    "workspace/test_real_agents.py",
    "portable/test_real_agents.py",
    "workspace/test_restores.py",
    "serving/test_runs.py",
    "graph/storage/test_records.py",
    "test_examples.py",
    "safety/test_claude.py",
    "agents/test_replies.py",
    "safety/test_gemini_and_qwen.py",
    "safety/test_plugin_guard.py",
    "workspace/test_branches.py",
    "graph/storage/test_lineage.py",
    "serving/test_questions.py",
    "portable/test_copies.py",
    "behaviour/test_chaos.py",
    "workspace/test_random_walks.py",
    "test_docs.py",
    "serving/test_project_config.py",
    "runtime/test_inbox.py",
    "workspace/test_cleanup.py",
    "behaviour/test_any_history.py",
    "runtime/test_pool.py",
    "serving/test_threads_served.py",
    "workspace/test_store.py",
    "workspace/test_copies.py",
    "behaviour/test_crashes.py",
    "serving/test_workspaces.py",
    "test_doctor.py",
    "transport/test_reaper.py",
]


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """Two for each core, since tests wait a lot. A part of the suite runs in this process."""
    if config.option.file_or_dir or config.option.keyword:
        return 0
    return min(2 * (os.cpu_count() or 1), MOST_WORKERS)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        ranks = {config.rootpath / "tests" / name: n for n, name in enumerate(LONGEST_FILES)}
        items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_collection_finish():
    # Hypothesis also draws the constants of whatever modules this worker has loaded, seed or not.
    if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
        providers._get_local_constants = providers.Constants
    gc.freeze()  # the modules stay to the end, so no collection need look at them again
