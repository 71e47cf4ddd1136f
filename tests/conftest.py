"""Real servers and reference data for every test.

Dubio and its clients are imported inside the fixtures: the model tests also run on machines without them.
"""

import fcntl
import gc
import os
import pickle
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from uuid import uuid4

import pytest

PARTITIONS = 3
CARD_KEY = "the card key of the tests, and of nothing else"
THRIFTY_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
"""A broker that lives for minutes never wins back what the optimising compiler costs."""
SERVER_FIXTURES = {"servers", "kafka_class_path", "postgresql", "chromium", "promtool", "s3"}
"""A test that uses one of these, however indirectly, is marked `server`, and `make check` leaves it out."""
AT_THE_END = pytest.StashKey[ExitStack]()


def pytest_configure(config):
    from dubio.infra.runtime import spin_briefly, start_quickly

    config.stash[AT_THE_END] = ExitStack()
    spin_briefly()  # as the `dubio` command does
    start_quickly()
    os.environ.setdefault("JAVA_TOOL_OPTIONS", THRIFTY_JAVA)
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are shared with the other workers
    with suppress(ImportError):
        from hypothesis import settings

        settings.register_profile("dubio", max_examples=50, derandomize=True, deadline=None, database=None)
        settings.load_profile("dubio")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Mark what needs a server. The long files go first, so that no worker is left to finish one alone."""
    for item in items:
        # `database_url` asks for the fixture that its parameter names only when it runs.
        database = item.callspec.params.get("database_url") if hasattr(item, "callspec") else None
        if SERVER_FIXTURES & {*item.fixturenames, database}:
            item.add_marker("server")
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that torch loaded


@pytest.hookimpl(trylast=True)  # after the fixtures of an interrupted run have let go of the servers
def pytest_sessionfinish(session):
    session.config.stash[AT_THE_END].close()


@pytest.fixture(scope="session", autouse=True)
def no_ambient_settings():
    """A developer's own DUBIO_* variables must not point a test at their deployment."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("DUBIO_"):
                patch.delenv(name)
        patch.setenv("DUBIO_CARD_KEY", CARD_KEY)  # or reading a card number would make one in the checkout
        yield


@pytest.fixture(scope="session")
def reference_data():
    """The folder of the public data sets."""
    folder = Path(os.environ.get("REFERENCE_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"No reference data in {folder}. Name its folder in REFERENCE_DATA.")
    return folder.resolve()


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """The temporary folder that all workers of this run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def made_once(run_folder):
    """Gives the result of `make`, which only the first worker to ask for this name calls."""

    def result(name, make):
        file = run_folder / f"{name}.pickle"
        with locked(file.with_suffix(".lock"), fcntl.LOCK_EX):
            if not file.exists():
                file.write_bytes(pickle.dumps(make()))
            return pickle.loads(file.read_bytes())

    return result


@contextmanager
def locked(path, mode):
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


@pytest.fixture(scope="session")
def shared_server(run_folder, made_once, pytestconfig):
    """Gives what `started(folder)` yields, once for all workers.

    The first worker to ask starts it. When that has run its last test, it waits for the other users.
    """
    at_the_end = pytestconfig.stash[AT_THE_END]

    def share(name, started):
        users = run_folder / f"{name}.users"

        def start():
            stop = ExitStack()
            running = stop.enter_context(started(Path(mkdtemp(prefix=f"{name}-", dir=run_folder))))
            at_the_end.callback(stop_when_unused, stop)
            return running

        def stop_when_unused(stop):
            with locked(users, fcntl.LOCK_EX), stop:
                (run_folder / f"{name}.pickle").unlink()  # a worker that asks only now starts its own

        in_use.enter_context(locked(users, fcntl.LOCK_SH))
        return made_once(name, start)

    with ExitStack() as in_use:
        yield share


@pytest.fixture(scope="session")
def servers(shared_server):
    """The `Settings` of one Kafka and one Redis for all workers. Most tests want `settings` instead."""
    return shared_server("servers", started_servers)


@pytest.fixture(scope="session")
def s3(shared_server):
    """Gives `s3(settings)`: the same deployment, with its storage under a new prefix on a real S3 server."""
    from tests.s3 import on_s3, s3_server

    @contextmanager
    def started(folder):
        with s3_server(folder) as server:
            yield server.options

    with required():
        options = shared_server("s3", started)
    return lambda settings: on_s3(settings, options)


@contextmanager
def started_servers(home):
    with ExitStack() as stack:
        with required():
            from dubio.infra.local import local_servers
            from dubio.infra.local.docker import engine_runs

            if engine_runs():
                running = stack.enter_context(containers(home))
            else:
                running = stack.enter_context(local_servers(home, native=True)).settings
        yield running


@pytest.fixture
def settings(servers, tmp_path):
    """A deployment of this test's own on the shared servers: a new prefix, its topics and an empty home."""
    from dubio.infra.kafka import clients
    from dubio.infra.kafka.topics import create_topics

    settings = replace(servers, prefix=f"test-{uuid4().hex[:8]}.", home=tmp_path / "home")
    settings.home.mkdir(exist_ok=True)
    topics = create_topics(settings, PARTITIONS)
    yield settings
    admin = clients.admin(settings)
    for deletion in admin.delete_topics(topics).values():
        deletion.exception()


@pytest.fixture(scope="session")
def kafka_class_path():
    """For `java -cp`: Kafka's own broker and console tools."""
    with required():
        from dubio.infra.local import kafka_class_path

        return kafka_class_path()


@pytest.fixture(scope="session")
def native_programs(kafka_class_path):
    """For tests that start servers of their own, without Docker."""
    with required():
        from dubio.infra.local.programs import require

        require("redis-server")


@contextmanager
def required():
    """Skip for want of a server, except in CI, where a skip would pass for a success."""
    from dubio.errors import ServiceError

    try:
        yield
    except (ServiceError, ModuleNotFoundError) as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@contextmanager
def containers(home):
    """The recipes of `dubio up`, run by testcontainers, which also clears up after a killed test run."""
    from docker.errors import DockerException
    from testcontainers.core.container import DockerContainer

    from dubio.errors import ServiceError
    from dubio.infra.local.docker import WORKDIR, container_user
    from dubio.infra.local.ports import LOOPBACK
    from dubio.infra.local.servers import prepare

    settings, recipes = prepare(home, in_container=True)
    with ExitStack() as stack:
        try:
            for recipe in recipes:
                container = DockerContainer(recipe.image, user=container_user(), working_dir=WORKDIR)
                container.with_command(recipe.command).with_volume_mapping(recipe.folder, WORKDIR, "z")
                # `with_bind_ports` cannot name an interface, and would publish on all of them.
                container.ports[str(recipe.port)] = (LOOPBACK, recipe.port)
                stack.enter_context(container)
            wait_until(lambda: all(recipe.answers() for recipe in recipes))
        except (DockerException, TimeoutError) as error:
            raise ServiceError(f"Docker could not run Kafka and Redis: {error}") from error
        yield settings


def wait_until(condition, patience=120, pause=0.02):
    """The pauses grow with the wait, since asking often takes the cores from what is waited for."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > patience:
            raise TimeoutError(f"still waiting after {patience} seconds")
        time.sleep(max(pause, min(waited / 10, 0.3)))


@pytest.fixture(scope="session")
def history_file(tmp_path_factory):
    """Simulated payments of January 2025 and the first half of February."""
    from dubio.demo.simulator import simulate

    file = tmp_path_factory.mktemp("history") / "history.parquet"
    simulate(cards=300, days=45).to_parquet(file)
    return file


@pytest.fixture(scope="session")
def history(history_file):
    from dubio.offline.reading import read_history

    return read_history([history_file])


@pytest.fixture(scope="session")
def model(history_file, run_folder, made_once):
    """The folder of a small model, trained on January."""
    from dubio.cli.app import main

    folder = run_folder / "model"
    options = ["--until", "2025-02-01", "--recipe", "quick", "--passes", "4", "--out", str(folder)]
    assert made_once("model", lambda: main(["train", str(history_file), "--no-search", *options])) == 0
    return folder


@pytest.fixture(scope="session")
def repeatable_model(history, run_folder, made_once):
    """Like `model`, but its scores do not depend on the order in which partitions are read."""
    from dubio.models.data.profiles import MERCHANT, OF_MERCHANTS, Statistic
    from dubio.models.training.recipes import choose_recipe
    from dubio.offline.period import Period
    from dubio.offline.reading import parse_bound
    from tests.repeatable import train_repeatable

    january = Period.of(history, until=parse_bound("2025-02-01", history.roles))
    recipe = choose_recipe("quick", "emcd", None, 4, "none")
    folder, outcomes = run_folder / "repeatable", (*OF_MERCHANTS, Statistic(MERCHANT, "frauds", "7d"))
    return made_once("repeatable", lambda: train_repeatable(january, recipe, folder, outcomes))


@pytest.fixture(scope="session")
def attack_file(history_file, tmp_path_factory):
    """The same history, where from February on every small online payment is a fraud."""
    import pandas as pd

    payments = pd.read_parquet(history_file)
    attacked = (
        (payments.timestamp >= "2025-02-01")
        & (payments.channel == "online")
        & payments.amount.between(10, 25)
    )
    payments.assign(is_fraud=payments.is_fraud | attacked).to_parquet(
        file := tmp_path_factory.mktemp("attack") / "attack.parquet"
    )
    return file


@pytest.fixture(scope="session")
def bundle(model):
    from dubio.models.storage import load_bundle

    return load_bundle(model)
