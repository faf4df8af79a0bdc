"""Prints results as the docs' Markdown tables."""

_UNITS = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def print_table(head, rows):
    header(*head)
    for cells in rows:
        row(*cells)


def show(seconds):
    scale, unit = next((found for found in _UNITS if seconds >= found[0]), _UNITS[-1])
    amount = seconds / scale
    return f"{amount:.3g} {unit}" if amount < 999 else f"{amount:,.0f} {unit}"
