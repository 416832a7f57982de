"""The images and tiles that were decoded last, so that neighbouring windows of one cost a single decoding."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock, Thread, current_thread
from weakref import WeakKeyDictionary, ref

import numpy as np

Name = tuple[ref[object], Hashable]  # an array's owner and key
LEAST_SIZE = 4096  # bytes that an array counts for, with its bookkeeping


@dataclass
class _Slot:
    lock: Lock = field(default_factory=Lock)
    values: np.ndarray | None = None


class Recent:
    """Keeps the latest `size` bytes, and whatever each thread asked for last. An owner's arrays go when it does."""

    def __init__(self, size: int) -> None:
        self._room, self._lock = size, Lock()
        self._slots: WeakKeyDictionary[object, dict[Hashable, _Slot]] = WeakKeyDictionary()
        self._sizes: dict[Name, int] = {}  # oldest first
        self._in_use: WeakKeyDictionary[Thread, Name] = WeakKeyDictionary()

    def get(self, owner: object, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """Threads that ask for one array wait for the first to decode it. Others go ahead."""
        with self._lock:
            name = self._in_use[current_thread()] = ref(owner), key
            self._make_room()
            slot = self._slots.setdefault(owner, {}).setdefault(key, _Slot())
        with slot.lock:
            if slot.values is None:
                slot.values = decode()
                with self._lock:
                    self._sizes[name] = max(slot.values.nbytes, LEAST_SIZE)
                    self._room -= self._sizes[name]
            return slot.values

    def _make_room(self) -> None:
        in_use = set(self._in_use.values())
        while self._room < 0 and (name := next((each for each in self._sizes if each not in in_use), None)):
            self._room += self._sizes.pop(name)
            if (owner := name[0]()) is not None:
                del self._slots[owner][name[1]]


recent = Recent(2**26)  # bytes: a row of tiles across a slide of 40,000 pixels
