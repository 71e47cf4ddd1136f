"""What the pages and the API know of the groups of cases."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends

from .. import cases
from ..db.database import Turn
from ..errors import MissingError
from ..evidence.payments import Entity
from ..groups import Group, links_of
from . import views
from .parameters import Records

MOST_SHOWN, LARGE = 200, 5


class GroupWork:
    """The groups as views, in the champion's currency and with its entities."""

    def __init__(self, explainer: Records) -> None:
        contract, self._grouping = explainer.contract(), explainer.grouping
        self._keys, self._currency = (contract.roles.keys, contract.currency) if contract else ((), None)

    def now(self, turn: Turn) -> list[views.Group]:
        return list(map(self._view, self._grouping.now(turn, self._keys)[:MOST_SHOWN]))

    def largest(self, turn: Turn) -> list[views.Group]:
        """The few that the queue points out."""
        found = self._grouping.lately(turn, self._keys)[:3]
        return [self._view(group) for group in found if len(group.members) >= LARGE]

    def around(self, turn: Turn, case_id: int) -> list[views.Group]:
        """Those that share something with a case, and reach beyond one card."""
        links = {link for link in self._links(turn, case_id) if not link.is_card}
        found = (one for one in self._grouping.lately(turn, self._keys) if not one.shared[0].is_card)
        return [
            self._view(replace(group, shared=own))
            for group in found
            if (own := [link for link in group.shared if link in links])
        ]

    def link_of(self, turn: Turn, case_id: int, field: str) -> Entity:
        if not (found := [link for link in self._links(turn, case_id) if link.field == field]):
            raise MissingError(f"Case {case_id} has nothing of that kind to share.")
        return found[0]

    def members(self, turn: Turn, link: Entity) -> list[int]:
        """The open cases that have it, even if there is only one."""
        self._grouping.now(turn, self._keys)
        return self._grouping.having(link)

    def _links(self, turn: Turn, case_id: int) -> list[Entity]:
        return links_of(cases.message_of(turn, cases.get(turn, case_id)), self._keys)

    def _view(self, group: Group) -> views.Group:
        money = group.money(self._currency).items()
        return views.Group.model_validate(
            {
                "shared": [link._asdict() for link in group.shared],
                "case_ids": [member.id for member in group.members],
                "money": [{"currency": currency, "amount": amount} for currency, amount in money],
                "next_deadline": min(member.review_by for member in group.members),
            }
        )


Groups = Annotated[GroupWork, Depends()]
