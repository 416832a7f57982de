"""A section fit in a few sentences."""

from collections.abc import Sequence

EXPLAINED = 3  # failures, and doubts, whose reasons are given
LISTED = 10  # entries of one list


def explained(verb: str, heading: str, indices: Sequence[int], reasons: Sequence[str]) -> list[str]:
    """Give the reasons for the first few sections, and list the rest under the heading."""
    sentences = [f"Section {index} {verb}: {reasons[index]}." for index in indices[:EXPLAINED]]
    return sentences + listed(heading, indices[EXPLAINED:])


def listed(heading: str, entries: Sequence[object]) -> list[str]:
    more = f" and {len(entries) - LISTED} more" if len(entries) > LISTED else ""
    return [f"{heading}: {', '.join(map(str, entries[:LISTED]))}{more}."] if entries else []


def in_runs(order: Sequence[int]) -> list[str]:
    """Shorten 0, 1, 2, 5, 4, 3, 6, 7 to "0 to 2", "5 to 3", "6" and "7"."""
    runs: list[list[int]] = []
    for index in order:
        if runs and abs(index - runs[-1][-1]) == 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return [text for run in runs for text in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
