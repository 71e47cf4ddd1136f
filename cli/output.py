"""How commands speak: results on standard output, progress on standard error."""

import json
from collections.abc import Mapping


def report(result: Mapping[str, object], sentence: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else sentence)
