"""Both ends of the protocol, plain and encrypted, with no network between them."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
import pytest

from dubio.errors import InputError
from dubio.feedback.federation.messages import Answer, Question, Terms
from dubio.feedback.federation.node import BUSY, NOT_READY, NOT_UNDERSTOOD, Node
from dubio.feedback.federation.packing import UNREADABLE, Plain
from dubio.feedback.federation.remote import RemoteBanks
from dubio.feedback.federation.rounds import FAILED, RoundLog, Rules, play_round
from tests.conftest import required
from tests.feedback.federation.alliance import needs_encryption
from tests.feedback.federation.banks import START, Shifting, fail, shift_of

TERMS = Terms("5c1f")


@dataclass
class Wire:
    nodes: dict
    overheard: list = field(default_factory=list)

    def connected(self):
        return list(self.nodes)

    def ask(self, banks, message, patience):
        answers = {bank: self.nodes[bank](message) for bank in banks}
        self.overheard += answers.values()
        return answers


def key_pair(folder, like=START):
    with required():
        from dubio.feedback.federation.flare.encryption import AddingKey, SecretKey, make_keys

    for name, key in zip(("secret", "adding"), make_keys(), strict=True):
        (folder / name).write_bytes(key)
    return SecretKey(folder / "secret", like), AddingKey(folder / "adding")


@pytest.fixture(params=["plain", pytest.param("encrypted", marks=needs_encryption)])
def sides(request, tmp_path):
    return key_pair(tmp_path) if request.param == "encrypted" else (Plain(), Plain())


def play(sides, third):
    """Two rounds of two honest banks, whose average is a shift of 0.5, and a third."""
    packing, adding = sides
    honest = Shifting(1, 300), Shifting(-1, 100)
    wire = Wire({"a": node(honest[0], packing), "b": node(honest[1], packing), "c": third})
    banks, minutes = RemoteBanks(wire, TERMS, adding, 60), RoundLog(packing.pack(START))
    played, _ = (play_round(banks, minutes, Rules()) for _ in range(2))
    assert [shift_of(result) for result in honest[0].received.values()] == [0.5, 1]
    return played, wire


def node(bank, packing, terms=TERMS):
    return Node(bank, terms, START, packing)


def ask(node, kind, weights=b"", terms=TERMS):
    return msgspec.msgpack.decode(
        node(msgspec.msgpack.encode(Question(kind, terms, 1, weights))), type=Answer
    )


def test_a_bank_keeps_an_update_with_nan_to_itself(sides):
    played, _ = play(sides, node(Shifting(np.nan), sides[0]))
    assert "holds NaN" in played.dropped["c"]


def test_the_text_of_an_error_stays_in_the_bank(sides, caplog):
    (bank := Shifting()).contribute = fail
    played, wire = play(sides, node(bank, sides[0]))
    assert played.dropped == {"c": FAILED}
    assert "card 4417" in caplog.text
    assert not any(b"card 4417" in message for message in wire.overheard)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(True, 100, b"\x00" * 64), UNREADABLE),
        (Answer(True, 100, msgspec.msgpack.encode([b"\x00" * 64])), UNREADABLE),
        (Answer(True, 100, msgspec.msgpack.encode([b""])), UNREADABLE),
        (Answer(True, 100, msgspec.msgpack.encode([])), UNREADABLE),
        (Answer(True, 100), UNREADABLE),
        (Answer(True, refusal="\x1b[2J" + "x" * 999), "?[2J" + "x" * 196),
        ("nonsense", "its answer cannot be read"),
    ],
)
def test_a_broken_answer_spoils_no_round(sides, answer, words):
    def broken(message):
        asked = msgspec.msgpack.decode(message, type=Question).kind
        return msgspec.msgpack.encode(answer if asked == "contribute" else Answer(True))

    assert play(sides, broken)[0].dropped == {"c": words}


@pytest.mark.parametrize(("size", "labels"), [(2, 100), (1, 10**12)], ids=["shape", "count"])
def test_the_coordinator_does_not_rely_on_the_banks_own_check(sides, size, labels):
    packed = sides[0].pack(START | {"bias": np.zeros(size, np.float32)})
    played, _ = play(sides, lambda _: msgspec.msgpack.encode(Answer(True, labels, packed)))
    assert played.dropped.keys() == {"c"}


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (Terms("9e07"), "its charter is 9e07, and the coordinator's is 5c1f"),
        (Terms("5c1f", key="77aa"), "its key is 77aa, and the coordinator's is none"),
        (Terms("5c1f", protocol=2), "its protocol is 2, and the coordinator's is 1"),
    ],
)
def test_other_terms_are_refused_by_name(terms, words):
    played, wire = play((Plain(), Plain()), node(bank := Shifting(), Plain(), terms))
    assert (played.ready, bank.received) == (["a", "b"], {})
    assert RemoteBanks(wire, TERMS, Plain(), 60).greet(60) == {"a": None, "b": None, "c": words}


def test_a_bank_trains_only_when_it_is_ready_itself():
    answer = ask(node(bank := Shifting(ready=False), Plain()), "contribute", Plain().pack(START))
    assert (answer.refusal, bank.asked) == (NOT_READY, [])


def test_a_bank_at_work_says_hello_and_takes_no_second_task():
    bank, meanwhile = Shifting(), []
    bank.receive = lambda *_: meanwhile.extend([ask(working, "hello"), ask(working, "ready")])
    ask(working := node(bank, Plain()), "receive", Plain().pack(START))
    assert meanwhile == [Answer(yes=True), Answer(refusal=BUSY)]
    assert ask(working, "ready").yes


@pytest.mark.parametrize("kind", ["contribute", "receive"])
@pytest.mark.parametrize("weights", [b"", Plain().pack(START | {"bias": np.full(1, np.nan, np.float32)})])
def test_unfit_weights_from_the_coordinator_never_reach_the_model(kind, weights):
    assert "coordinator's weights" in ask(node(bank := Shifting(), Plain()), kind, weights).refusal
    assert (bank.asked, bank.received) == ([], {})


@pytest.mark.parametrize("change", [{"kind": "shell"}, {"number": "../../ledger"}, {"number": 0}])
def test_a_question_outside_the_protocol_is_refused(change):
    question = msgspec.to_builtins(Question("wants", TERMS), builtin_types=[bytes]) | change
    answer = node(Shifting(), Plain())(msgspec.msgpack.encode(question))
    assert msgspec.msgpack.decode(answer) == {"refusal": NOT_UNDERSTOOD}


def test_a_transposed_array_arrives_as_it_was():
    sent = np.arange(6, dtype=np.float32).reshape(2, 3).T
    assert Plain().unpack(Plain().pack({"w": sent}))["w"].tolist() == [[0, 3], [1, 4], [2, 5]]


@needs_encryption
def test_an_encrypted_average_of_several_ciphertexts_is_the_plain_one(tmp_path):
    random = np.random.default_rng(0)
    updates = [{"w": random.normal(size=(90, 100)).astype("f4"), "b": np.ones(7, "f4")} for _ in range(3)]
    secret, adding = key_pair(tmp_path, like=updates[0])
    answers = {str(n): Answer(True, n, secret.pack(u)) for n, u in zip((2, 3, 5), updates, strict=True)}
    found = secret.unpack(adding.collect_updates(answers, secret.pack(updates[0])).average())
    for name in ("w", "b"):
        expected = 0.2 * updates[0][name] + 0.3 * updates[1][name] + 0.5 * updates[2][name]
        np.testing.assert_allclose(found[name], expected, atol=1e-5)


@needs_encryption
def test_neither_another_key_nor_the_coordinators_opens_an_update(tmp_path):
    packed = key_pair(tmp_path)[0].pack(START)
    with pytest.raises(ValueError, match="another key"):
        (other := key_pair(tmp_path)[0]).unpack(packed)
    with pytest.raises(InputError, match="is the coordinator's key"):
        type(other)(tmp_path / "adding", START)


@needs_encryption
def test_an_encrypting_bank_gives_nothing_for_plain_weights(tmp_path):
    answer = ask(node(Shifting(), key_pair(tmp_path)[0]), "contribute", Plain().pack(START))
    assert answer == Answer(refusal="it cannot read the coordinator's weights")
