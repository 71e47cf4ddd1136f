"""A process's peak memory, as Linux records it."""

import re
from pathlib import Path


def peak_gib(pid="self"):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 2**20
