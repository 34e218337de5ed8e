"""statelab: see where an AI agent's state lives.

The names in `__all__` are public, and later releases keep them working. Everything else is private.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from statelab.telemetry import silence_course_kernel

if TYPE_CHECKING:
    from statelab.compare.peers import apply, middleware
    from statelab.compare.recorded import kept
    from statelab.compare.table import compare, lost
    from statelab.course.exercises import exercise
    from statelab.course.progress import progress
    from statelab.database.deleting import delete
    from statelab.database.exporting import export
    from statelab.database.queries import growth, runs, sql
    from statelab.diagnose.diagnose import diagnose
    from statelab.drills.run import drill
    from statelab.endpoint.chat_model import chat_model
    from statelab.errors import StatelabError
    from statelab.readers.load import load
    from statelab.recording.endpoint import endpoint
    from statelab.recording.playback import playback
    from statelab.recording.record import record
    from statelab.services.servers import postgres, redis
    from statelab.strategies.offload import read_result
    from statelab.views.inspector.widget import inspect
    from statelab.views.lab import strategy_lab
    from statelab.views.plots import plot_growth, plot_kept, plot_requests, plot_summaries, plot_tradeoff
    from statelab.views.tables import requests
    from statelab.views.timeline import plot_drill

# Each name is imported on first use, because the frameworks take seconds to load.
_MODULES = {
    "compare.table": ["compare", "lost"],
    "diagnose.diagnose": ["diagnose"],
    "compare.recorded": ["kept"],
    "course.exercises": ["exercise"],
    "course.progress": ["progress"],
    "drills.run": ["drill"],
    "errors": ["StatelabError"],
    "endpoint.chat_model": ["chat_model"],
    "compare.peers": ["apply", "middleware"],
    "strategies.offload": ["read_result"],
    "recording.playback": ["playback"],
    "recording.record": ["record"],
    "readers.load": ["load"],
    "services.servers": ["postgres", "redis"],
    "database.deleting": ["delete"],
    "recording.endpoint": ["endpoint"],
    "database.exporting": ["export"],
    "database.queries": ["growth", "runs", "sql"],
    "views.tables": ["requests"],
    "views.timeline": ["plot_drill"],
    "views.inspector.widget": ["inspect"],
    "views.lab": ["strategy_lab"],
    "views.plots": ["plot_growth", "plot_kept", "plot_requests", "plot_summaries", "plot_tradeoff"],
}
__all__ = [
    "StatelabError",
    "apply",
    "chat_model",
    "compare",
    "delete",
    "diagnose",
    "drill",
    "endpoint",
    "exercise",
    "export",
    "growth",
    "inspect",
    "kept",
    "load",
    "lost",
    "middleware",
    "playback",
    "plot_drill",
    "plot_growth",
    "plot_kept",
    "plot_requests",
    "plot_summaries",
    "plot_tradeoff",
    "postgres",
    "progress",
    "read_result",
    "record",
    "redis",
    "requests",
    "runs",
    "sql",
    "strategy_lab",
]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the folder compare/ would otherwise put it in the place of the function compare()."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
silence_course_kernel()


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"statelab.{module}"), name)
    raise AttributeError(f"module 'statelab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
