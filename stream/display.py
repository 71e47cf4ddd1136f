"""What a payment system sent, made fit for a terminal."""

from .card_numbers import mask

LONGEST = 300


def displayed(sent: str | bytes) -> str:
    r"""One short line, without card numbers or anything that a terminal would act on.

    >>> print(displayed(b"\x1b[2J4111 1111 1111 1111\n"))
    \x1b[2J•••• 1111\n
    """
    text = sent if isinstance(sent, str) else sent.decode(errors="replace")
    if len(text) > LONGEST:
        # What a cut leaves of a card number would not be recognised as one.
        text = text[:LONGEST].rstrip("0123456789- \t\r\n") + "…"
    return printable(mask(text))


def printable(text: str) -> str:
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
