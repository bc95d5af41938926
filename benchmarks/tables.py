"""Figures as Markdown."""

import math
from collections.abc import Iterable, Sequence


def table(title: str, method: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print(f"\n### {title}\n\n{method}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else 0.0


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f}"


def spread(seconds: Sequence[float]) -> str:
    """The median and the 99th percentile, in milliseconds."""
    return f"{ms(percentile(seconds, 0.5))} / {ms(percentile(seconds, 0.99))}" if seconds else "-"
