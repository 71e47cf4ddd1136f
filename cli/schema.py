"""`dubio schema`"""

import json
from typing import Literal

from .options import Json


def schema(
    message: Literal["transaction", "decision", "label"] | None = None, /, *, as_json: Json = False
) -> None:
    """Print the JSON Schema of one message, or an object with those of all.

    Example: `dubio schema transaction`

    Parameters
    ----------
    message
        The message whose schema to print.
    """
    from ..stream.codecs.messages import MESSAGES, json_schema

    schemas = json_schema(message) if message else {name: json_schema(name) for name in MESSAGES}
    print(json.dumps(schemas, indent=None if as_json else 2))
