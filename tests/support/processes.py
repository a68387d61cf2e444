"""Finding processes on the machine. See one while it lives, before asserting that it is gone."""

from contextlib import suppress
from pathlib import Path

import psutil


def processes_with(word):
    """The command lines that hold it. A sandbox's names the folders it shows, an agent's none."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [line for line in [" ".join(process.cmdline())] if str(word) in line]
    return found


def processes_in(folder):
    """The names of those that work in the folder or below it, in a sandbox or not."""
    folder, found = folder.resolve(), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process.name())
    return found
