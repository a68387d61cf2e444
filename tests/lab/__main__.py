"""Run a command where real agents, started by their usual names, reach only the scripted model.

usage: python -m tests.lab PREFIX AGENT[,AGENT...] COMMAND...
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .lab import Lab, is_offline
from .server import scripted_model

if len(sys.argv) < 4:
    sys.exit(__doc__)
if not is_offline():
    sys.exit("Real agents run only offline: put tests/lab/offline before this command.")
prefix, agents, program, *arguments = sys.argv[1:]
with scripted_model() as model, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
    lab = Lab(Path(prefix).resolve(), Path(home), model.url)
    env = {k: v for agent in agents.split(",") for k, v in lab.launch(agent).env.items()}
    sys.exit(subprocess.call([shutil.which(program) or program, *arguments], env=env))
