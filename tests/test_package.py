import ast
import doctest
import importlib
import shutil
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
SHARED = ["errors", "arrays", "compiled", "clock", "files", "documents"]
LAYERS = [*SHARED, "models", "infra", "stream", "feedback", "serving", "offline", "demo", "cli"]
"""Each may import from those before it."""


def source_files():
    nested = [path for layer in LAYERS for path in (ROOT / layer).rglob("[!.]*") if path.is_file()]
    files = [*ROOT.glob("*.py"), ROOT / "py.typed", *nested]
    return sorted(path.relative_to(ROOT) for path in files if "__pycache__" not in path.parts)


def modules():
    return [path for path in source_files() if path.suffix == ".py"]


def imported_by(module):
    """Every dotted name that a module imports, inside its functions too."""
    package = ".".join(["dubio", *module.parent.parts])
    for node in ast.walk(ast.parse((ROOT / module).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def test_wheel_holds_every_module_and_data_file(tmp_path):
    # From a copy: what an earlier build left in the checkout would supply files that pyproject.toml forgets.
    copy = tmp_path / "source"
    for path in [*source_files(), *(path.name for path in ROOT.glob("[!.]*") if path.is_file())]:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, copy / path)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=copy, check=True)

    (wheel,) = (copy / "dist").glob("*.whl")
    with ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {f"dubio/{path.as_posix()}" for path in source_files()}


@pytest.mark.parametrize(
    ("machine", "python", "has_wheel"),
    [
        ("x86_64", "3.11", True),
        ("x86_64", "3.13", True),
        ("x86_64", "3.14", False),
        ("aarch64", "3.11", False),
    ],
)
def test_tenseal_is_asked_for_only_where_it_has_a_wheel(machine, python, has_wheel):
    place = {"sys_platform": "linux", "platform_machine": machine, "python_version": python}
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = [(extra, Requirement(line)) for extra, lines in extras.items() for line in lines]
    asking = [extra for extra, it in wanted if "he" in it.extras and it.marker.evaluate(place)]
    assert asking == (["encryption"] if has_wheel else [])


def test_a_folder_imports_only_from_those_above_it():
    upward = [
        f"{module} imports {name}"
        for module in modules()
        if (layer := module.parts[0].removesuffix(".py")) in LAYERS
        for name in imported_by(module)
        if name.startswith("dubio.") and name.split(".")[1] not in LAYERS[: LAYERS.index(layer) + 1]
    ]
    assert upward == []


def test_what_decodes_and_decides_uses_no_kafka_client():
    engine = ("stream/codecs", "stream/profiles", "stream/state/dedup", "stream/decider", "stream/stages")
    checked = [module for module in modules() if module.as_posix().startswith(engine)]
    assert len(checked) > 10
    assert [m for m in checked if any(name.startswith("confluent_kafka") for name in imported_by(m))] == []


@pytest.mark.parametrize(
    "module", [path for path in modules() if b">>> " in (ROOT / path).read_bytes()], ids=str
)
def test_examples_in_docstrings_hold(module):
    name = ".".join(["dubio", *module.with_suffix("").parts]).removesuffix(".__init__")
    outcome = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert outcome.attempted > 0
    assert outcome.failed == 0
