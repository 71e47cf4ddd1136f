import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dubio.errors import InputError
from dubio.models.data.roles import Roles
from dubio.offline.reading import read_history
from dubio.offline.spelling import Spelling


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, bytes, or a dict of columns as Parquet. Paths are relative, as in a user's messages."""
    monkeypatch.chdir(tmp_path)

    def write(content, name=None):
        path = tmp_path / (name or ("march.parquet" if isinstance(content, dict) else "march.csv"))
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path.relative_to(tmp_path)

    return write


@pytest.fixture
def read(write):
    def read(content, name=None, schema=None, spelling=None, **roles):
        return read_history([write(content, name)], Roles(**roles), schema, Spelling(**spelling or {}))

    return read


@pytest.fixture
def refusal(read):
    """The message with which a file is refused."""

    def refusal(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
