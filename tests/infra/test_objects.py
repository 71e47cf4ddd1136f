from dataclasses import replace
from pathlib import Path

import pytest

from dubio.errors import InputError, OutageError
from dubio.files import write_whole
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.objects import ConflictError, storage_options
from dubio.infra.settings import Settings

FILES = ["a.json", "v1/a.json", "v1/b.bin", "v1/deep/c.json", "v10/a.json"]


def test_the_home_holds_the_ledger_and_the_models_unless_another_place_is_named():
    assert Settings(home=Path("h"), prefix="eu.").ledger == Path("h/eu.ledger")
    assert Settings(storage="/mnt/dubio").registry == Path("/mnt/dubio/models")
    assert str(Settings(storage="s3://fraud", prefix="eu.").ledger) == "s3://fraud/eu.ledger"
    assert storage_options(Settings().ledger) is None


@pytest.mark.parametrize(
    "mistake",
    [
        {"storage": "s3://"},
        {"storage": "s3://id:hunter2@bucket/x"},
        {"storage": "s3://bucket/a/../b"},
        {"storage": "gs://bucket"},
        {"s3_endpoint": "127.0.0.1:9000"},
        {"s3_endpoint": "http://id:hunter2@127.0.0.1"},
    ],
)
def test_a_mistaken_place_is_refused_without_showing_a_secret(mistake):
    with pytest.raises(InputError) as refusal:
        Settings(**mistake)
    assert "hunter2" not in str(refusal.value)


def test_a_key_without_its_secret_is_refused_rather_than_replaced_by_a_role():
    with pytest.raises(InputError, match="together with --s3-secret-file"):
        storage_options(Settings(storage="s3://fraud", s3_key_id="id").ledger)


def test_a_prefix_on_s3_behaves_as_a_folder_does(s3, tmp_path):
    def behaviour(root):
        for name in FILES:
            write_whole(root / name, name.encode())
        write_whole(root / "a.json", b"new")
        (root / "v1/b.bin").unlink()
        with pytest.raises(FileNotFoundError):
            (root / "v1/b.bin").read_bytes()
        return [
            *(
                sorted((file.stem, file.read_bytes(), file.stat().st_size) for file in folder.glob(pattern))
                for folder in (root, root / "v1", root / "none")
                for pattern in ("*.json", "*/a.json", "**/*.json")
            ),
            [(root / name).exists() for name in FILES],
        ]

    assert behaviour(s3(Settings()).shared) == behaviour(tmp_path)


def test_of_two_writers_who_read_the_same_object_one_wins(s3):
    file = s3(Settings()).shared / "log"
    file.write_if(b"first", None)
    _, tag = file.read_tagged()
    file.write_if(b"second", tag)
    for stale in (None, tag):
        with pytest.raises(ConflictError):
            file.write_if(b"third", stale)
    assert file.read_bytes() == b"second"


def test_a_failure_names_its_cause_and_no_secret(s3, tmp_path):
    good = s3(Settings())
    (tmp_path / "wrong").write_text("hunter2")
    for settings, cause in [
        (replace(good, s3_secret_file=tmp_path / "wrong"), "refuses access"),
        (replace(good, storage="s3://absent"), 'has no bucket "absent"'),
        (replace(good, s3_endpoint=f"http://{LOOPBACK}:{free_ports(1)[0]}"), "does not answer"),
    ]:
        with pytest.raises(OutageError, match=cause) as failure:
            (settings.registry / "registry.json").read_bytes()
        shown = f"{failure.value} {settings!r} {settings.registry!r}"
        assert settings.s3_secret_file.read_text() not in shown
