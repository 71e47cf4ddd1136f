"""Number formatting, alike on the page and in the terminal."""

UNDEFINED = "n/a"


def decimal(value: float | None, places: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:.{places}f}"


def percent(share: float | None) -> str:
    """With more places for a small share, and never rounded to none or to all.

    >>> [percent(share) for share in (0, 0.00002, 0.0012, 0.25, 0.9996, 1, None)]
    ['0%', '<0.01%', '0.12%', '25.0%', '>99.9%', '100%', 'n/a']
    """
    if share is None:
        return UNDEFINED
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.0001:
        return "<0.01%"
    if share > 0.999:
        return ">99.9%"
    return f"{share:.2%}" if share < 0.01 else f"{share:.1%}"


def whole(number: float) -> str:
    return f"{number:,.0f}"
