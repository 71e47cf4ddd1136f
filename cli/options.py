"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter, validators

from ..infra.settings import Settings

Servers = Annotated[Settings, Parameter(name="*", group="Servers")]
LOCAL = Settings()

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]
