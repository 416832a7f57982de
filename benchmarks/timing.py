"""Timing, printing and choosing, for all the benchmarks."""

import argparse
import time
from collections.abc import Callable
from typing import Any


def timed(work: Callable[[], Any], repeats: int = 3, patience: float = 5) -> tuple[float, Any]:
    """Return the least seconds of some runs, and the result. Repeats stop once `patience` seconds have gone."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def chosen(description: str, *groups: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Return the functions that the command line names, or all of them."""
    named = {group.__name__: group for group in groups}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(named)}; by default all")
    if unknown := set(names := parser.parse_args().groups) - set(named):
        parser.error(f"no such group: {', '.join(unknown)}")
    return [named[name] for name in names or named]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
