"""The console's cookies: the session's, and one that takes a new secret to the page that shows it."""

from fastapi import Request, Response

from .guard import COOKIE
from .rendering import go_to
from .returning import local

REVEALED = "dubio_revealed"


def set_cookie(
    request: Request, response: Response, name: str, value: str, path: str = "/", seconds: int | None = None
) -> Response:
    is_secure = "https" in (request.url.scheme, request.app.state.url.partition(":")[0])
    response.set_cookie(name, value, seconds, path=path, httponly=True, samesite="lax", secure=is_secure)
    return response


def with_session(request: Request, secret: str, then: str = "") -> Response:
    """A redirect to the local address `then` that sets the session cookie."""
    return set_cookie(request, go_to(local(then)), COOKIE, secret)


def revealing(request: Request, path: str, secret: str) -> Response:
    """A redirect to a page that shows the secret. A reload then repeats that page, and not the form."""
    return set_cookie(request, go_to(path), REVEALED, secret, path)


def revealed(request: Request) -> str:
    return request.cookies.get(REVEALED, "")


def concealing(request: Request, response: Response) -> Response:
    """The page that shows a secret, made to do so only once."""
    if revealed(request):
        response.delete_cookie(REVEALED, request.url.path)
    return response
