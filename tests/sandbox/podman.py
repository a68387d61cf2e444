"""Podman with a store of its own, and an image that is made offline.

The image is next to empty. The host's `/usr`, Python and the lab are mounted in as its programs.
"""

import io
import os
import subprocess
import sys
import tarfile

from langgraph_acp import Container
from tests.lab.lab import Lab, default_prefix

IMAGE = "localhost/agents"
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\n",
    "etc/group": "root:x:0:\n",
    "etc/made-for-tests": "image\n",
}


class Podman:
    def __init__(self, folder):
        self.engine = [
            *("podman", "--runtime=runc", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"),
            *("--events-backend=file", f"--root={folder}/root", f"--runroot={folder}/run"),
            f"--tmpdir={folder}/tmp",
        ]

    def make_image(self):
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            for name in filter(os.path.islink, ("/bin", "/sbin", "/lib", "/lib64")):
                link = tarfile.TarInfo(name[1:])
                link.type, link.linkname = tarfile.SYMTYPE, os.readlink(name)
                tar.addfile(link)
            for name, text in FILES.items():
                file = tarfile.TarInfo(name)
                file.size = len(text)
                tar.addfile(file, io.BytesIO(text.encode()))
        path = f"{sys.base_prefix}/bin:{Lab(default_prefix(), None, None).base_env()['PATH']}"
        self.run("import", "-q", f"--change=ENV PATH={path}", "-", IMAGE, input=archive.getvalue())
        return self

    def sandbox(self, *args):
        programs = {"/usr", sys.base_prefix, str(default_prefix())}
        mounts = (f"--volume={each}:{each}:ro" for each in sorted(filter(os.path.exists, programs)))
        limits = ("--ulimit=nofile=4096:4096", "--ulimit=nproc=1024:1024")  # above are not ours
        return Container(IMAGE, self.engine, ["--pull=never", *limits, *mounts, *args])

    def containers(self):
        return self.run("ps", "--all", "--quiet").split()

    def run(self, *words, input=b""):
        done = subprocess.run([*self.engine, *words], input=input, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()
