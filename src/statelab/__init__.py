"""statelab: see where an AI agent's state lives.

The names in __init__.pyi are public, and later releases keep them working. Everything else is private.
"""

import sys
from types import ModuleType

import lazy_loader

from statelab.telemetry import disable_telemetry_in_course

# Each name is imported on first use, because the frameworks take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    """Importing a folder such as endpoint/ sets `statelab.endpoint`. This keeps that name for the public function."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
disable_telemetry_in_course()
