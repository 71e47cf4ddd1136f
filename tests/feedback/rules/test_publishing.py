"""Rules and lists reach a running scorer from the database, on real Kafka and Redis."""

import json
import subprocess
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from dubio import clock
from dubio.cli.app import main
from dubio.feedback.updaters.warm_up import unkept
from dubio.infra.kafka.topics import Topic
from dubio.models.data.profiles import Statistic
from dubio.models.storage import save_bundle
from dubio.models.training.recipes import choose_recipe
from dubio.offline.period import Period
from dubio.offline.training import contract_of, train
from dubio.stream.rules.language import parse
from tests.conftest import wait_until
from tests.deployment import decisions, feedback, make_again, read, scorer, send, server_flags, service

pytestmark = pytest.mark.long

QUIET = "--retrain-every", "never", "--no-cases"


def rule(name, when, then="decline"):
    return f'[[rule]]\nname = "{name}"\nwhen = "{when}"\nthen = "{then}"\n'


def test_a_counter_needs_a_table_of_its_own_once_the_model_no_longer_has_that_feature(bundle):
    def declaring(*statistics):
        return replace(bundle, version=str(statistics), contract=bundle.contract.declaring(statistics))

    counters = tuple(parse("count(channel, '1h') > 1").counters)
    old, new = (
        declaring(Statistic(("channel",), "count", "1h"), Statistic(("channel",), "count", "7d")),
        declaring(),
    )
    serving = SimpleNamespace(version=old.version, load=lambda: old)
    assert not unkept(old, counters, serving, ())
    assert len(unkept(new, counters, serving, counters)) == 1


class Shop:
    """Pays, and runs commands, in one deployment."""

    def __init__(self, settings, capsys):
        self.settings, self._capsys, self._numbers = settings, capsys, count()

    def run(self, *arguments):
        self._capsys.readouterr()
        code = main([*map(str, arguments), *server_flags(self.settings), "--json"])
        printed = self._capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    def apply(self, text, *flags):
        (file := self.settings.home / "rules.toml").write_text(text)
        return self.run("rules", "apply", file, *flags)

    def pay(self, card="c-1", amount=10, times=1, **features):
        """The last one's decision."""
        ids = [f"t-{next(self._numbers)}" for _ in range(times)]
        payment = {"timestamp": clock.now(), "amount": amount, "card_id": card, "features": features}
        send(self.settings, *((card, json.dumps(payment | {"transaction_id": one})) for one in ids))
        wait_until(lambda: self._decisions(ids[-1]))
        return self._decisions(ids[-1])[0]

    def until(self, rule, **payment):
        wait_until(lambda: self.pay(**payment).get("rule") == rule, 60)

    def label(self, decision, is_fraud):
        label = {"transaction_id": decision["transaction_id"], "is_fraud": is_fraud, "source": "chargeback"}
        send(self.settings, (None, json.dumps(label | {"timestamp": clock.now()})), topic=Topic.LABELS)

    def status(self):
        return self.run("rules", "list")

    def _decisions(self, transaction_id):
        return [one for one in decisions(self.settings) if one["transaction_id"] == transaction_id]


@pytest.fixture
def shop(settings, capsys):
    return Shop(settings, capsys)


def test_rules_take_effect_without_a_restart_and_a_new_counter_knows_earlier_payments(shop, settings, model):
    # The service looks at its ledger once an hour, unless a counter waits.
    with scorer(settings, model, stderr=subprocess.PIPE) as scoring:
        shop.pay(times=12, voucher="v-1")
        with service(settings, "feedback", model, *QUIET, "--interval", 3600):
            wait_until(lambda: (settings.registry / "policy.json").exists())  # it has ticked
            everything = rule("all", "amount > 0")
            assert "--yes" in shop.apply(everything)
            assert shop.status()["version"] == 0
            shop.apply(everything, "--yes")
            shop.until("all")

            shop.apply(rule("reused", "count(voucher, '1h') = 12"))
            wait_until(lambda: (now := shop.status())["announced"] == 2 and not now["warming"])
            shop.apply(rule("reused", "count(voucher, '1h') = 12") + rule("marker", "amount = 77"))
            shop.until("marker", amount=77)
            assert shop.pay("c-2", voucher="v-1")["rule"] == "reused"

            make_again(settings, Topic.MODELS)
            wait_until(lambda: {b"rules", b"lists"} <= {one.key() for one in read(settings, Topic.MODELS)})
            shop.run("rules", "rollback", 0)
            shop.until(None, amount=77)
        scoring.terminate()
        assert "Rebuilding profiles" not in scoring.stderr.read()


def test_a_chargeback_blocks_the_card_until_it_is_withdrawn_or_a_person_lifts_it(shop, settings, model):
    with scorer(settings, model), feedback(settings, model, *QUIET):
        first = shop.pay(voucher="v-1")
        shop.label(first, True)
        shop.until("fraud-cards")
        assert "rule" not in shop.pay("c-2")
        shop.apply(rule("tainted", "frauds(voucher, '7d') = 1"), "--yes")
        shop.until("tainted", card="c-2", voucher="v-1")
        assert first["transaction_id"] in shop.run("lists", "show", "fraud-cards")["entries"][0]["why"]
        shop.label(first, None)
        shop.until(None)

        shop.label(shop.pay(), True)
        shop.until("fraud-cards")
        assert shop.run("lists", "remove", "fraud-cards", "c-1")["removed"] == 1
        shop.until(None)


def test_a_rule_that_cannot_work_is_trouble_and_stops_nothing(shop, settings, history, tmp_path):
    recipe = choose_recipe("quick", members=1, passes=2, few_shot="none")
    contract = contract_of(history).declaring([])
    save_bundle(train(Period.of(history), contract, recipe)[0], plain := tmp_path / "plain")
    shop.settings = settings = replace(settings, redis=f"unix://{tmp_path}/none")
    shop.apply(rules := rule("busy", "amount = 5") + rule("gone", "card_count_1h > 9"))

    with scorer(settings, plain), feedback(settings, plain, *QUIET):
        shop.until("busy", amount=5)
        counting = rules.replace("amount = 5", "count(card_id, '1h') > 9")
        shop.apply(counting + rule("marker", "amount = 77"), "--yes")
        shop.until("marker", amount=77)
        assert shop.pay(amount=5)["rule"] == "busy", "its previous version stands"
        shop.apply(counting, "--yes")
        wait_until(lambda: len(shop.status()["trouble"]) == 2)
        trouble = shop.status()["trouble"]
        assert "needs Redis" in trouble["busy"]
        assert "card_count_1h" in trouble["gone"]
