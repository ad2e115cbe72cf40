"""Markdown tables, as the docs hold them."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def print_rows(rows: dict[str, dict]) -> None:
    """Rows of `ours`, `peer`, `unit` and `ratio`, and perhaps the peer's `name`."""

    def figure(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    print_table(
        ["row", "ours", "peer", "unit", "ratio"],
        [
            [
                key,
                figure(r["ours"]),
                f"{figure(r['peer'])} {r.get('name', '')}".strip(),
                r["unit"],
                figure(r["ratio"]),
            ]
            for key, r in rows.items()
        ],
    )
