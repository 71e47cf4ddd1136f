"""What a user meets before running anything."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from dubio.cli import output
from dubio.cli.app import app, main
from dubio.cli.config import commands


@pytest.mark.parametrize("command", list(commands(app)), ids=lambda one: one.default_command.__qualname__)
def test_every_command_has_an_example_that_it_accepts(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = re.search(r"Example: `dubio ([^`>]+)", command.default_command.__doc__)[1]
    assert app.parse_args(shlex.split(example))[0] is command.default_command


def test_help_imports_nothing_heavy():
    run = "import sys; from dubio.cli.app import main; main(['train', '--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", run], text=True).split()
    assert "--time-zone" in printed
    assert not {"torch", "numpy", "pandas", "pyarrow", "confluent_kafka"} & set(printed)


def test_version_is_the_packages(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"{version('dubio')}\n"


def test_bash_completes_a_command_and_a_flag(capsys):
    assert main(["completion", "bash"]) == 0
    script = capsys.readouterr().out
    for words, expected in (("dubio insp", "inspect"), ("dubio train --time-z", "--time-zone")):
        typing = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _dubio; echo $COMPREPLY"
        assert subprocess.check_output(["bash"], input=f"{script}\n{typing}", text=True) == f"{expected}\n"


def test_long_work_tells_a_log_where_it_stands(capsys, monkeypatch):
    monkeypatch.setattr(output, "SECONDS_BETWEEN_LINES", 0)
    with output.progress_bars() as progress:
        progress("Training", 1200, 5000)
        assert capsys.readouterr().err == "Training: 1,200 of 5,000\n"
