"""Python programs as processes that start at once, with PyTorch and Dubio already imported."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.preloaded"])


class Forked:
    """As much of `Popen` in text mode as the tests use, for `python -m MODULE …` and `python -c CODE …`."""

    def __init__(self, command, *, stdout=None, stderr=None):
        self.args = command
        (self.stdout, out), (self.stderr, err) = _stream(stdout, 1), _stream(stderr, 2)
        with out, err:
            self._process = FORKS.Process(target=_run, args=(command[1:], dict(os.environ), out, err))
            self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdout, self.stderr)):
            stream.close()
        self.wait()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        readers = ThreadPoolExecutor(2)
        printed = [stream and readers.submit(stream.read) for stream in (self.stdout, self.stderr)]
        readers.shutdown(wait=False)
        self.wait(timeout)
        return tuple(text and text.result() for text in printed)

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _stream(given, inherited):
    """Our end of it, if it is a pipe, and the child's."""
    if given == subprocess.PIPE:
        ours, theirs = os.pipe()
        return os.fdopen(ours), Connection(theirs)
    return None, Connection(os.dup(given.fileno() if given else inherited))


def _run(arguments, environment, out, err):
    for number, stream in enumerate((out, err), 1):
        with stream:
            os.dup2(stream.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    kind, program, *sys.argv[1:] = arguments
    if kind == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})
