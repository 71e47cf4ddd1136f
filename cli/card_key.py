"""`dubio card-key`"""

from cyclopts import App

from .options import LOCAL, Json, Servers
from .output import report

card_key = App(name="card-key", help="The key of the tokens that replace card numbers.")


@card_key.command
def reset(*, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Let the deployment take another key, or change --card-ids-are-tokens. Stop its services first.

    Every card that is sent as its number then starts without history. If the old key is still to be had,
    give that instead.

    Example: `dubio card-key reset`
    """
    from ..infra.card_key import withdraw

    forgotten = withdraw(servers, "card-key")
    withdraw(servers, "card-ids")
    sentence = f"Forgot the key {forgotten}." if forgotten else "The deployment had no key."
    report({"forgotten": forgotten}, f"{sentence} The next to make a card's token sets it.", as_json)
