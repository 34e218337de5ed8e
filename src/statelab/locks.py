"""A lock that is safe to hold while another thread forks."""

import os
import threading
from weakref import WeakSet

_locks: WeakSet["Lock"] = WeakSet()


class Lock:
    """It is unlocked in a forked child, where the thread that held it does not exist and cannot release it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        if self._lock.locked():  # it is a new lock if this thread forked while holding the old one
            self._lock.release()


def _reset_all() -> None:
    for lock in _locks:
        lock._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
