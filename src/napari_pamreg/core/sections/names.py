"""What the numbers in the sections' names say of their order."""

import re
from collections.abc import Sequence
from dataclasses import replace

from napari_pamreg.core.lazy import Stacked
from napari_pamreg.core.stack import Stack

ENDING = re.compile(r"(\.[A-Za-z]\w*)+$")  # such as .nd2, whose digit is no section's number


def numbers_in(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", ENDING.sub("", name))))


def section_numbers(names: Sequence[str]) -> list[int] | None:
    """Return the number in the names that counts the sections: all different, and if possible in the names' order."""
    counters = _counters(names)
    steady = (numbers for numbers in counters if sorted(numbers) in (numbers, numbers[::-1]))
    return next(steady, counters[0] if counters else None)


def orders_by_number(names: Sequence[str]) -> list[list[int]]:
    """Return the given order, then any other in which one number of the names counts the sections.

    In 2567_s104 and 2568_s004 the first number is a slide's or a scanner's, and sorting by name follows that.
    """
    orders = [list(range(len(names)))]
    for numbers in _counters(names):
        order = sorted(orders[0], key=numbers.__getitem__)
        if order not in orders and order[::-1] not in orders:
            orders.append(order)
    return orders


def _counters(names: Sequence[str]) -> list[list[int]]:
    """Return the names' last numbers, the ones before them and so on, where they differ from name to name."""
    columns = zip(*(numbers_in(name)[::-1] for name in names), strict=False)
    return [list(numbers) for numbers in columns if len(set(numbers)) == len(names)]


def in_order(stack: Stack, order: Sequence[int]) -> Stack:
    """Return a folder's stack with its images in another order. No pixels are read."""
    names, parts = list(stack.parts), list(stack.parts.values())
    images = [parts[index].data for index in order]
    return replace(
        stack,
        data=images if isinstance(stack.data, list) else Stacked(images, [len(images)]),
        parts={names[index]: parts[index] for index in order},
        names=tuple(stack.names[index] for index in order),
        levels=(),  # each file has its own
    )


def in_order_of(stack: Stack, names: Sequence[str]) -> Stack:
    """Put a folder's images, such as masks, in the order of the sections whose names hold the same numbers."""
    places = {numbers_in(name): index for index, name in enumerate(stack.names)}
    wanted = [numbers_in(name) for name in names]
    if not (len(stack.parts) == len(places) == len(wanted) and set(places) == set(wanted)):
        return stack
    order = [places[numbers] for numbers in wanted]
    return stack if order == sorted(order) else in_order(stack, order)
