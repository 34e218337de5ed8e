"""The course's own processes report to nobody. In any other process, statelab leaves tracing as it is."""

import os
import sys
from pathlib import Path

NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false", "AGNO_TELEMETRY": "false"}


def silence_course_kernel() -> None:
    """For a notebook in a course folder that `statelab lab` did not start: on JupyterHub, Binder or VS Code."""
    if "ipykernel" in sys.modules and Path("aids").is_dir() and Path("00_start_here.ipynb").exists():
        os.environ.update(NO_TELEMETRY)
