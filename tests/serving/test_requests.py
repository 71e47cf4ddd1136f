import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx2
import jsonschema

from dubio.cli.app import main
from dubio.infra.kafka.topics import Topic
from dubio.stream.rollout.announcements import Announcer, RuleVersion
from dubio.stream.rules.definitions import Rule
from tests import deployment
from tests.conftest import wait_until
from tests.serving.callers import PATIENT, new_token, payment
from tests.stream.batches import VISA, VISA_TOKEN


def test_bad_input_is_refused_with_its_field_and_good_input_fits_the_document(settings, start):
    caller = start(*PATIENT)
    document = httpx2.get(f"{caller.base_url}/openapi.json", trust_env=False).json()
    operation = document["paths"]["/v1/decisions"]["post"]

    def post(status, **options):
        response = caller.post("/v1/decisions", **options)
        assert response.status_code == status, response.text
        schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})
        assert VISA not in response.text
        return response.json()

    assert post(422, json=payment("t", amount="much"))["field"] == "amount"
    assert post(422, json=payment("t", amount=int(VISA)))["detail"]
    assert post(422, json=payment("t", timestamp="soon"))["field"] == "timestamp"
    assert post(422, json={"transaction_id": "t", "amount": 1})["field"] == "timestamp"
    assert post(422, json=payment("t", features={"card_age": "old"}))["field"] == "features.card_age"
    assert post(400, json=payment("t"), headers={"Dubio-Deadline-Ms": "soon"})["field"] == "Dubio-Deadline-Ms"
    for body in (b"", b"{", b"\0\0\0\0\1{}", b"\xff", b"[" * 5000):
        post(400, content=body)
    post(413, content=b" " * 70_000)
    assert [caller.get(path).status_code for path in ("/v1/decisions/t", "/v1/decisions", "/")] == [
        404,
        405,
        404,
    ]
    assert not deployment.read(settings, Topic.TRANSACTIONS)

    post(200, json=operation["requestBody"]["content"]["application/json"]["example"])
    answer = post(200, json=payment("a/b ü", card_id=VISA, features={"cvv": "737"}))
    assert caller.get("/v1/decisions/a%2Fb%20%C3%BC").json() == answer
    record = next(one for one in deployment.read(settings, Topic.TRANSACTIONS) if one.key() != b"c-9")
    assert (record.key(), answer["card_id"]) == (VISA_TOKEN.encode(), VISA_TOKEN)
    assert json.loads(record.value()) == payment("a/b ü", card_id=VISA_TOKEN, features={"cvv": None})


def test_only_a_valid_token_of_the_role_payments_is_answered(settings, start):
    caller = start(*PATIENT)

    def status(token):
        return caller.post("/v1/decisions", json=payment("t"), headers={"Authorization": token}).status_code

    fresh, admins = new_token(settings, "second"), new_token(settings, "root", "admin")
    assert status(f"Bearer {fresh}") == 200
    assert [status(token) for token in ("", "Bearer", f"Basic {fresh}", f"Bearer {admins}")] == [401] * 4
    assert caller.get("/v1/decisions/t", headers={"Authorization": ""}).status_code == 401
    assert main(["token", "revoke", "second", *deployment.server_flags(settings)]) == 0
    wait_until(lambda: status(f"Bearer {fresh}") == 401)


def test_rules_swap_under_load_and_a_stop_records_every_answer(settings, start):
    caller, answers, numbers = start(*PATIENT), [], count()

    def keep_calling():
        try:
            while True:
                answers.append(caller.decide(payment(f"t-{(n := next(numbers))}", card_id=f"c-{n}")))
        except httpx2.TransportError:
            pass

    with ThreadPoolExecutor(4) as threads:
        calling = [threads.submit(keep_calling) for _ in range(4)]
        wait_until(lambda: len(answers) > 20)
        Announcer(settings).rules(RuleVersion(1, (Rule(name="all", when="amount > 0", then="decline"),)))
        wait_until(lambda: answers[-1].get("rule") == "all")
        caller.process.send_signal(signal.SIGTERM)
        assert caller.process.wait(60) == 0
        [one.result() for one in calling]
    recorded = [
        json.loads(one.value())["transaction_id"] for one in deployment.read(settings, Topic.TRANSACTIONS)
    ]
    assert sorted(recorded) == sorted(one["transaction_id"] for one in answers)
    assert not list(settings.spool.iterdir())
