"""The page of this console to which a person returns, after signing in or after a refused form."""

import re
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from fastapi import Request
from fastapi.routing import iter_route_contexts

from ....stream.redaction.card_numbers import mask

LONGEST = 2000
"""Characters. During single sign-on, the address must fit in a cookie."""


def local(address: str) -> str:
    """The address if it cannot lead to another site, and else the queue's.

    >>> local("/export?first=2026-03-01"), local("//elsewhere"), local("/\\\\elsewhere")
    ('/export?first=2026-03-01', '/', '/')
    """
    is_local = re.fullmatch(r"/(?![/\\])[!-~]*", address) and len(address) <= LONGEST
    return address if is_local else "/"


def page_of(request: Request) -> str:
    """The page that was asked for, with its query, or the one that held the form that was sent."""
    if request.method == "GET":
        return _address(request.scope["raw_path"], request.scope["query_string"])
    try:
        referrer = urlsplit(request.headers.get("Referer", ""))
    except ValueError:
        return "/"
    # That page may itself be the answer to a form, such as /cases/7/verdict for /cases/7.
    path = referrer.path
    while path and not _is_page(request, unquote(path)):
        path = path.rpartition("/")[0]
    return _address((path or "/").encode(), referrer.query.encode())


def _is_page(request: Request, path: str) -> bool:
    routes = iter_route_contexts(request.app.routes)
    return any("GET" in (route.methods or ()) and route.path_regex.match(path) for route in routes)


def _address(path: bytes, query: bytes) -> str:
    """Without any parameter that holds a card number."""
    typed = {part: unquote_plus(part.decode(errors="replace")) for part in query.split(b"&")}
    query = b"&".join(part for part, text in typed.items() if mask(text) == text)
    return local(quote(path + b"?" + query if query else path, safe="%/?&=+:@,;!$'()*"))
