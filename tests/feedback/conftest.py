from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.settings import Settings
from tests.conftest import required
from tests.feedback.review.reviews import Office
from tests.postgresql import postgresql_server


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture(scope="session")
def postgresql():
    with ExitStack() as stack:
        with required():
            server = stack.enter_context(postgresql_server())
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Of an empty database."""
    return "" if request.param == "sqlite" else request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def office(database_url, tmp_path):
    with closing(Office(Settings(home=tmp_path, database=database_url))) as office:
        yield office


@pytest.fixture
def ana(office):
    return office.hire("ana")


@pytest.fixture
def ben(office):
    return office.hire("ben")


@pytest.fixture
def served_office(settings, database_url):
    """One whose deployment is on the real Kafka."""
    with closing(Office(replace(settings, database=database_url))) as office:
        yield office
