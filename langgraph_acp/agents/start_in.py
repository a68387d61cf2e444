"""Starts a program in a folder, for which ACP has no field. usage: start_in.py FOLDER COMMAND...

It is run by path, so it imports only the standard library.
"""

import os
import signal
import sys

if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    os.chdir(folder)
    os.environ["PWD"] = folder
    if sys.platform == "win32":
        import subprocess

        sys.exit(subprocess.call(command))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(command[0], command)
