"""Ways to observe a framework's object without changing what it does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Proxy:
    """Passes for the object that it wraps, even to isinstance()."""

    def __init__(self, wrapped: Any, **attributes: Any) -> None:
        vars(self).update(attributes, _wrapped=wrapped)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._wrapped.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_wrapped"), name)


class Mixin:
    """Overrides methods of a framework's class, once subclass() has combined the two."""

    @property
    def _original(self) -> Any:
        """The framework's own methods. This is super(), in a form that the type checker accepts."""
        return super()


def original_class(instance: Any) -> Any:
    """The framework's class, even if the instance is already recorded."""
    return getattr(instance.__class__, "_original_class", instance.__class__)


def subclass(original: type, mixin: type, **attributes: Any) -> type:
    """Frameworks copy an object by building a new one from its class. Only class attributes survive that."""
    attributes |= {"_original_class": original, "__module__": original.__module__}
    return type(original.__name__, (mixin, original), attributes)


def with_class(kind: type, attributes: dict[str, Any]) -> Any:
    """An instance that uses this very dict for its attributes. Its __init__ is not called."""
    instance: Any = object.__new__(kind)
    instance.__dict__ = attributes
    return instance


@contextmanager
def on_exit(callback: Callable[[BaseException | None], None]) -> Iterator[None]:
    """Call back when the block ends, with the exception that ended it or None."""
    try:
        yield
    except BaseException as error:
        callback(error)
        raise
    callback(None)
