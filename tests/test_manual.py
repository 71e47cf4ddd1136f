"""The manual's commands and programs, run as they are written."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from dubio.infra.local.ports import LOOPBACK, free_ports

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
DIRECT = os.environ | {"no_proxy": LOOPBACK}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"))


@contextmanager
def started(command, **options):
    """A process group, of which nothing outlives the test. Its output is unbuffered bytes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def printed_until(process, wanted):
    """Everything up to the line that starts with this."""
    lines = []
    while not lines or not lines[-1].startswith(wanted):
        assert select.select([process.stdout], [], [], 600)[0], f"silent, after {lines[-5:]}"
        lines.append(process.stdout.readline().decode())
        assert lines[-1], f"ended, after {lines[-5:]}"
    return "".join(lines)


@pytest.mark.server  # the demo's built-in broker
def test_the_readmes_commands_are_the_demo_and_what_ci_runs():
    demo, test = (line.partition("#")[0].strip() for line in "".join(blocks("README.md", "sh")).splitlines())
    assert (ROOT / ".ci/run").read_text().endswith(f" {test}\n")
    (curl,), env = blocks("README.md", "bash"), os.environ | {"DUBIO_QUICK": "true", "DUBIO_STAY": "true"}
    with started(demo.split(), cwd=ROOT, env=env, stderr=subprocess.STDOUT) as staying:
        printed = printed_until(staying, "export URL=")
        answer, again = (
            json.loads(subprocess.check_output(f"{printed.splitlines()[-1]}; {curl}", shell=True, env=DIRECT))
            for _ in range(2)
        )
    assert "were stopped after the round" in printed
    assert (answer["action"], answer["decided_by"], answer.get("degraded")) == ("approve", "model", None)
    assert again == answer


@pytest.mark.usefixtures("native_programs")
def test_the_tutorial_ends_with_a_live_scorer_that_the_sample_programs_can_use(tmp_path, capfd):
    kafka, redis, console = free_ports(3)
    own = {"KAFKA_PORT": kafka, "REDIS_PORT": redis, "PORT": console, "NATIVE": True}
    own |= {"BOOTSTRAP": f"{LOOPBACK}:{kafka}", "REDIS": f"redis://{LOOPBACK}:{redis}"}
    own |= {
        "RECIPE": "quick",
        "MEMBERS": 1,
        "PASSES": 4,
        "FEW_SHOT": "none",
        "CARDS": 150,
    }  # only to be quick
    env = os.environ | {f"DUBIO_{name}": str(value) for name, value in own.items()}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    stop = re.search(r"`(kill .*?)`", (ROOT / "docs/tutorial.md").read_text("utf-8"))[1]
    script = "\n".join([*blocks("docs/tutorial.md", "sh"), "echo LIVE", "read", stop, "wait"])
    programs = blocks("docs/how-to/send-payments.md", "python")
    producer, consumer = ([sys.executable, "-c", code] for code in programs)

    with started(["bash", "-e", "-c", script], cwd=tmp_path, env=env) as shell:
        printed = printed_until(shell, "LIVE")
        subprocess.run(producer, env=env, check=True)
        with started(consumer, env=env) as reader:
            assert "incomplete" not in printed_until(reader, "order-1001").splitlines()[-1]
        printed += shell.communicate(b"\n", 120)[0].decode()

    assert shell.returncode == 0
    assert "Create the admin at this link" in printed
    assert capfd.readouterr().err.count('"Dispute reason" gives the label away') == 1
    assert all((tmp_path / folder / "report.html").exists() for folder in ("report", "replay"))


def test_the_python_page_runs(history_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(history_file, "history.parquet")
    names = {}
    exec("\n".join(blocks("docs/reference/python.md", "python")), names)
    stopped = (names["decisions"].route != "approved").groupby(names["payments"].is_fraud).mean()
    assert stopped[1] > 0.5 > 0.1 > stopped[0]
    assert "would go to review" in capsys.readouterr().out


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
        if not (target := page.parent / (file or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
