"""`dubio token`"""

from contextlib import closing
from typing import Literal

from cyclopts import App

from ..errors import InputError
from ..infra.sign_in import StaffRole
from .options import LOCAL, Json, Servers
from .output import report

token = App(name="token", help="Make and revoke the bearer tokens of `dubio serve` and of the console's API.")


@token.command
def create(
    name: str,
    /,
    *,
    role: Literal["payments", StaffRole],
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Make a token, which lasts a year and is shown only now. A name may have several, for rotation.

    Example: `dubio token create gateway --role payments --json`

    Parameters
    ----------
    name
        The account that holds it, which is made if it is new.
    role
        Only `payments` may ask `dubio serve` for decisions, and it may do nothing else. A `viewer`
        only reads.
    """
    from ..clock import stamp
    from ..feedback.review.auth import accounts, credentials
    from ..feedback.review.db.database import Database

    with closing(Database(servers)) as database, database.writing() as turn:
        account = accounts.named(turn, name) or accounts.create(turn, accounts.OPERATOR, name, role)
        if account.role != role or account.disabled:
            state = "is disabled" if account.disabled else f"has the role {account.role}"
            raise InputError(f'The account "{account.name}" {state}. Choose another name.')
        secret = accounts.make_token(turn, accounts.OPERATOR, account, "command line")
        made = credentials.tokens_of(turn, account.id)[-1]
    report({"token": secret, "id": made.id, "expires_at": stamp(made.expires_at)}, secret, as_json)


@token.command(name="list")
def list_tokens(*, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Show the tokens that are valid, without their secrets.

    Example: `dubio token list`
    """
    from ..clock import stamp
    from ..feedback.review.auth import accounts, credentials
    from ..feedback.review.db.database import Database

    with closing(Database(servers)) as database, database.reading() as turn:
        tokens = [
            {"id": one.id, "name": account.name, "role": account.role, "expires_at": stamp(one.expires_at)}
            for account in accounts.everyone(turn)
            for one in credentials.tokens_of(turn, account.id)
        ]
    lines = ["{id}: {name} ({role}), until {expires_at:.10}".format(**one) for one in tokens]
    report({"tokens": tokens}, "\n".join(lines) or "There are no tokens.", as_json)


@token.command
def revoke(name: str, /, *, id: int | None = None, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Revoke an account's tokens. `dubio serve` refuses them within two seconds.

    Example: `dubio token revoke gateway --id 3`

    Parameters
    ----------
    name
        The account.
    id
        Only this one of its tokens, as `dubio token list` numbers them.
    """
    from ..feedback.review.auth import accounts, credentials
    from ..feedback.review.db.database import Database

    with closing(Database(servers)) as database, database.writing() as turn:
        account = accounts.named(turn, name)
        tokens = (
            [one for one in credentials.tokens_of(turn, account.id) if id in (None, one.id)]
            if account
            else []
        )
        if not account or not tokens:
            raise InputError(f'"{name}" has no such token. `dubio token list` shows them.')
        for one in tokens:
            accounts.revoke_token(turn, accounts.OPERATOR, account, one)
    report({"revoked": len(tokens)}, f"Revoked {len(tokens)} of {account.name}'s tokens.", as_json)
