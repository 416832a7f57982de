"""Properties that are computed once, in objects that several threads share."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class computed_once(Generic[Value]):
    """Like `functools.cached_property`, whose one lock on Python 3.11 makes all objects of a class take turns."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: object, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        with vars(owner).setdefault(f"_{self._name}_lock", threading.Lock()):
            if self._name not in vars(owner):
                vars(owner)[self._name] = self._compute(owner)
        return vars(owner)[self._name]
