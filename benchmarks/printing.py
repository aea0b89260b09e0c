"""Markdown tables, and the check that two answers agree."""

import sys

import numpy as np


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def verdict(ratio, must, goal):
    met = "goal" if ratio >= goal else "must" if ratio >= must else "**neither**"
    shown = f"{float(format(ratio, '.3g')):,g}x"
    return shown, f"{must:g} / {goal:g}", met


def agree(what, ours, theirs, tolerance):
    if not (gap := np.max(np.abs(np.subtract(ours, theirs)))) <= tolerance:
        sys.exit(f"{what}: the answers differ by {gap:.3g}, past {tolerance:g}")
