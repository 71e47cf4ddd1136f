"""Reviews written by hand, and a database with a clock that the test sets."""

import json

from sqlalchemy import select

from dubio import clock
from dubio.clock import HOUR, stamp
from dubio.feedback.review import cases, verdicts
from dubio.feedback.review.auth import accounts
from dubio.feedback.review.db.database import Database
from dubio.feedback.review.db.tables import outbox
from dubio.models.policy.policy import Costs


def review(name, *, card=None, amount=100, chance=0.4, window=4 * HOUR, now=None, merchant="shop", **more):
    now = now or clock.now()
    payment = {"transaction_id": name, "timestamp": stamp(now), "amount": amount, "merchant_id": merchant}
    message = {
        "transaction_id": name,
        "card_id": card,
        "timestamp": stamp(now),
        "route": "review",
        "action": "decline" if chance > 0.5 else "approve",
        "reason": "uncertain",
        "decided_by": "model",
        "decided_at": stamp(now),
        "review_by": stamp(now + window),
        "fraud_probability": chance,
        "entropy": 0.9,
        "mutual_information": 0.1,
        "passes": 8,
        "model_version": "abc",
        "policy_version": "entropy>0.4",
        "transaction": payment,
    }
    return (card or name).encode(), json.dumps(message | more).encode()


class Office(Database):
    def __init__(self, settings):
        self.settings, self.time = settings, clock.now()
        super().__init__(settings, lambda: self.time)

    def do(self, function, *arguments, **options):
        with self.writing() as turn:
            return function(turn, *arguments, **options)

    def hire(self, name, role="investigator"):
        return self.do(accounts.create, "test", name, role)

    def open(self, name, **options):
        self.do(cases.open_cases, [cases.case_row(*review(name, now=self.time, **options), Costs())])
        return self.do(cases.of_transactions, [name])[name].id

    def decide(self, account, case, is_fraud, **options):
        return self.do(verdicts.give, account, case, is_fraud, **options)

    def waiting(self, kind):
        """The messages in the outbox for the topics that start so."""
        query = select(outbox.c.value).where(outbox.c.topic.startswith(kind)).order_by(outbox.c.id)
        with self.reading() as turn:
            return list(map(json.loads, turn.sql.scalars(query)))
