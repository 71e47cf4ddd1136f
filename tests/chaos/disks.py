"""Two ways to leave the feedback service no room to write."""

import shutil
import subprocess
from contextlib import contextmanager

import psutil


class SmallDisk:
    """A file system of its own, which is really filled. Mounting it takes root, or `unshare -rm`."""

    def __init__(self, home):
        self._home = home
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1500m", "tmpfs", home], check=True)

    @contextmanager
    def filled(self, _):
        with (ballast := self._home / "ballast").open("wb", buffering=0) as file:
            while free := shutil.disk_usage(self._home).free:
                try:
                    file.write(bytes(min(free, 2**26)))
                except OSError:
                    break
        yield
        ballast.unlink()


class SizeLimit:
    """Linux refuses the process every write to a file, which needs no privilege."""

    def __init__(self, home):
        pass

    @contextmanager
    def filled(self, service):
        process = psutil.Process(service.process.pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
        yield
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
