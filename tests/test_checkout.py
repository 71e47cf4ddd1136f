"""The README's commands, in a folder whose name is no Python identifier."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Dubio's own build and test settings, around a package of one module with one test."""
    folder = tmp_path_factory.mktemp("downloads") / "dubio-0.1 (main)"
    (folder / "tests/stream").mkdir(parents=True)
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "errors.py"):
        shutil.copy(ROOT / name, folder)
    for name in ("collection.py", "conftest.py"):
        shutil.copy(ROOT / "tests" / name, folder / "tests")
    (folder / "__init__.py").write_text("from .errors import InputError as InputError\n")
    (folder / "tests/stream/test_one.py").write_text(
        'import sys\n\n\ndef test_one():\n    assert "__init__" not in sys.modules\n'
    )
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


def run(*command, cwd, **variables):
    outer = ("PYTEST_", "MAKE", "MFLAGS", "MYPY")
    env = {name: value for name, value in os.environ.items() if not name.startswith(outer)} | variables
    ran = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.mark.parametrize(
    ("within", "arguments"), [(".", []), (".", ["tests/stream"]), (".", ["."]), ("tests/stream", [])]
)
def test_pytest_runs_whatever_the_folder_is_called(checkout, within, arguments):
    assert "1 passed" in run(checkout / ".venv/bin/pytest", *arguments, cwd=checkout / within)


def test_make_test_runs_whatever_the_folder_is_called(checkout):
    installed = ("--assume-old=.venv/installed-dev", "--assume-old=server-programs")
    printed = run("make", *installed, "test", cwd=checkout)
    assert "no issues found in 2 source files" in printed
    assert "1 passed" in printed


def test_make_finds_uv_in_a_folder_with_a_space(checkout):
    (tools := checkout.with_name("my tools")).mkdir()
    (tools / "uv").touch(0o755)
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    planned = run("make", "--dry-run", "--assume-new=pyproject.toml", "install", cwd=checkout, PATH=path)
    assert "\nuv pip install " in planned
