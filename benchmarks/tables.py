"""Results as Markdown, ready for the docs."""

from numbers import Integral


def markdown(rows):
    """Rows are dicts with the same keys."""
    lines = [list(rows[0]), ["---"] + ["---:"] * (len(rows[0]) - 1)]
    lines += [[cell(value) for value in row.values()] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def print_table(rows):
    print(markdown(rows), end="\n\n", flush=True)


def print_tables(tables):
    for rows in tables.values():
        print_table(rows)


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value > 1 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, Integral) else value or ""
