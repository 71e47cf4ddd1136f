"""What the pages and the API do with models: show, try, promote and roll back."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from threading import Lock
from typing import Annotated, cast

from fastapi import Depends

from .... import clock
from ....errors import OutageError, ServiceError
from ....infra.settings import Settings
from ...ledger.ledger import Ledger
from ...retraining import proposal
from ...retraining.promotion import Promoter, require_no_objection
from ...retraining.proposal import Proposal
from ...retraining.trial import Trial
from ...rules import versions
from ..auth import audit
from ..auth.accounts import Account
from ..db.database import Database
from ..errors import ConflictError
from ..evidence.explanation import CaseExplainer
from ..queue import PAGE
from . import model_history as history
from . import model_views as views
from .parameters import Db, Records

TRIAL_LASTS = 10 * clock.MINUTE
"""A trial runs two models on 20,000 payments, so its result is kept for up to so long."""

_log = logging.getLogger(__name__)


class ModelWork:
    """The console's access to the registry. A change names its account there and in the audit trail."""

    def __init__(self, database: Database, explainer: CaseExplainer) -> None:
        self._database, self._explainer = database, explainer
        self._settings, self._registry = cast(Settings, explainer.tokens.settings), explainer.registry
        self._kept_trial = lru_cache(8)(self._new_trial)
        self._trying, self._changing = Lock(), Lock()

    def models(self, before: int | None = None) -> views.Models:
        record, survey = self._registry.read(), self._explainer.survey
        events, needs_approval = history.events_of(record), self._needs_approval()
        return views.Models.model_validate(
            {
                "revision": record.revision,
                "champion": record.champion,
                "serves_by": next((event for event in events if event.is_serving), None),
                "previous": next(iter(record.succession[-2:-1]), None),
                "is_held": record.is_held,
                "last_to_decide": survey and survey.last_to_decide,
                "needs_approval": needs_approval,
                "proposal": proposal.pending(self._registry, record) if needs_approval else None,
                "versions": list(history.versions_of(record).values()),
                "events": [event for event in events if before is None or event.number < before][:PAGE],
            }
        )

    def model(self, version: str) -> views.Model:
        return history.model_of(self._registry, self._registry.read(), version)

    def trial(self, version: str) -> views.ModelTrial:
        record = self._registry.read()
        history.version_of(record, version)
        compared = {"version": version, "champion": record.champion, "revision": record.revision}
        return views.ModelTrial.model_validate(asdict(self._trial(version, record.revision)) | compared)

    def promote(self, by: Account, version: str, asked: views.Promotion) -> views.ModelOutcome:
        """Where a second approver is required, the first account to ask only proposes it."""
        record = self._registry.read()
        record.require_revision(asked.based_on)
        if history.version_of(record, version).state == "serving":
            raise ConflictError(f"{version} serves already.")
        promoter, trial = Promoter(self._settings), self._trial(version, asked.based_on)
        if not asked.force:
            require_no_objection(version, trial, "To promote it all the same, overrule the objections.")
        is_cold = promoter.needs_warming(self._registry.load(version), trial)
        author, why, forced = by.name, asked.why, bool(trial.objections)
        subject = f"{version} in place of {record.champion}" + ", over its trial's objections" * forced
        with self._writing(asked):
            if self._needs_approval():
                first = proposal.pending(self._registry, record)
                if not first or first.version != version:
                    return self._propose(by, version, asked, subject, first)
                if first.account_id == by.id:
                    raise ConflictError("You have proposed this. Another analyst or admin must approve it.")
                author, why = f"{first.by}, approved by {by.name}", f"{first.why} — {by.name}: {why}"
                subject += f", as {first.by} proposed"
            self._registry.promote(version, author, why, _login(by), forced, asked.based_on)
            self._audit(by, "promoted a model", subject, asked)
            return self._outcome("warming" if is_cold else _announced(promoter.announce))

    def roll_back(self, by: Account, asked: views.ModelChange) -> views.ModelOutcome:
        """It needs no second approver: it returns to a model that has served, and may be urgent."""
        (record := self._registry.read()).require_revision(asked.based_on)
        promoter = Promoter(self._settings)
        with self._writing(asked):
            self._registry.roll_back(by.name, asked.why, _login(by), asked.based_on)
            self._audit(by, "rolled a model back", f"{record.champion} to {record.succession[-2]}", asked)
            return self._outcome(_announced(promoter.announce))

    def lift(self, by: Account, asked: views.ModelChange) -> views.ModelOutcome:
        with self._writing(asked):
            self._registry.lift(by.name, asked.why, _login(by), asked.based_on)
            self._audit(by, "lifted a rollback's hold", "automatic promotion", asked)
            return self._outcome("lifted")

    def reject(self, by: Account, version: str, asked: views.ModelChange) -> views.ModelOutcome:
        with self._writing(asked):
            first = proposal.pending(self._registry, self._registry.read())
            if not first or first.version != version:
                raise ConflictError("No promotion of this model waits for approval.")
            proposal.reject(self._registry)
            self._audit(by, "rejected a model's promotion", f"{version}, which {first.by} proposed", asked)
            return self._outcome("rejected")

    def _propose(
        self, by: Account, version: str, asked: views.Promotion, subject: str, other: Proposal | None
    ) -> views.ModelOutcome:
        if other:
            raise ConflictError(f"{other.by} has proposed {other.version}. Approve or reject that first.")
        new = Proposal(version=version, account_id=by.id, by=by.name, why=asked.why, based_on=asked.based_on)
        proposal.propose(self._registry, new)
        self._audit(by, "proposed a model", subject, asked)
        return self._outcome("proposed")

    @contextmanager
    def _writing(self, asked: views.ModelChange) -> Iterator[None]:
        """One change at a time, so that they are announced in their order."""
        with self._changing:
            self._registry.read().require_revision(asked.based_on)
            try:
                yield
            except OSError as error:
                problem = f"The console cannot write to {self._registry.folder}: {error.strerror}."
                raise OutageError(problem) from error

    def _trial(self, version: str, revision: int) -> Trial:
        with self._trying:
            return self._kept_trial(version, revision, clock.now() // TRIAL_LASTS)

    def _new_trial(self, version: str, revision: int, _period: int) -> Trial:
        trial = Trial.of(self._registry.load(version), Ledger(self._settings.ledger), self._registry)
        self._registry.read().require_revision(revision)  # or it may be against another champion
        return trial

    def _needs_approval(self) -> bool:
        with self._database.reading() as turn:
            return versions.needs_approval(turn)

    def _audit(self, by: Account, action: str, subject: str, asked: views.ModelChange) -> None:
        with self._database.writing() as turn:
            audit.record(turn, by.name, action, f"{subject}: {asked.why}")

    def _outcome(self, result: views.Result) -> views.ModelOutcome:
        record = self._registry.read()
        return views.ModelOutcome(result=result, champion=record.champion, revision=record.revision)


def _login(account: Account) -> str:
    """No system login has a colon, so `dubio models --by` cannot pass for an account."""
    return f"console:{account.name}"


def _announced(announce: Callable[[], object]) -> views.Result:
    try:
        announce()
    except ServiceError as error:
        _log.error("The feedback service must announce the new champion, for the console cannot: %s", error)
        return "unannounced"
    return "announced"


_one_for_each_console = lru_cache(1)(ModelWork)


async def _modelwork(database: Db, explainer: Records) -> ModelWork:
    return _one_for_each_console(database, explainer)


Models = Annotated[ModelWork, Depends(_modelwork)]
