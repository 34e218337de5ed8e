"""statelab: see where an AI agent's state lives.

The names in `__all__` are public, and later releases keep them working. Everything else is private.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from statelab.telemetry import silence_course_kernel

if TYPE_CHECKING:
    from statelab.analysis.diagnosis.diagnose import diagnose
    from statelab.compare.peers import apply, middleware
    from statelab.compare.recorded import kept
    from statelab.compare.table import compare, lost
    from statelab.course.exercises import exercise
    from statelab.course.progress import progress
    from statelab.drills.run import drill
    from statelab.errors import StatelabError
    from statelab.frameworks.chat import chat_model
    from statelab.frameworks.playback import playback
    from statelab.frameworks.record import record
    from statelab.readers.load import load
    from statelab.services.servers import postgres, redis
    from statelab.store.deleting import delete
    from statelab.store.endpoint import endpoint
    from statelab.store.exporting import export
    from statelab.store.queries import growth, requests, runs, sql
    from statelab.strategies.offload import read_result
    from statelab.views.inspector.widget import inspect
    from statelab.views.lab import strategy_lab
    from statelab.views.plots import plot_growth, plot_kept, plot_requests, plot_summaries, plot_tradeoff
    from statelab.views.timeline import plot_drill

# Each name is imported on first use, because the frameworks take seconds to load.
_MODULES = {
    "compare.table": ["compare", "lost"],
    "analysis.diagnosis.diagnose": ["diagnose"],
    "compare.recorded": ["kept"],
    "course.exercises": ["exercise"],
    "course.progress": ["progress"],
    "drills.run": ["drill"],
    "errors": ["StatelabError"],
    "frameworks.chat": ["chat_model"],
    "compare.peers": ["apply", "middleware"],
    "strategies.offload": ["read_result"],
    "frameworks.playback": ["playback"],
    "frameworks.record": ["record"],
    "readers.load": ["load"],
    "services.servers": ["postgres", "redis"],
    "store.deleting": ["delete"],
    "store.endpoint": ["endpoint"],
    "store.exporting": ["export"],
    "store.queries": ["growth", "requests", "runs", "sql"],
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
