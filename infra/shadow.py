"""Shadow deployments, which decide another's transactions and write only under a prefix of their own."""

import re
from dataclasses import dataclass, fields
from typing import Self

from ..errors import InputError
from .settings import Settings


@dataclass(frozen=True, kw_only=True)
class Shadow(Settings):
    """The settings of a shadow deployment: those of the live one, with another prefix."""

    shadowed: Settings

    @classmethod
    def of(cls, live: Settings, name: str) -> Self:
        """
        >>> Shadow.of(Settings(prefix="eu."), "wider").prefix
        'eu.shadow.wider.'
        """
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            raise InputError(f'"{name}" cannot name a shadow. Use up to 40 letters, digits, - and _.')
        same = {field.name: getattr(live, field.name) for field in fields(Settings) if field.init}
        same |= {"prefix": f"{live.prefix}shadow.{name}.", "topic_name": (), "decision_format": "json"}
        return cls(**same, shadowed=live)

    @property
    def live(self) -> Settings:
        return self.shadowed
