"""Turning off the frameworks' telemetry in the course's own processes. Other processes keep their settings."""

import os
import sys
from pathlib import Path

NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false", "AGNO_TELEMETRY": "false"}


def disable_telemetry_in_course() -> None:
    """For a notebook in a course folder that `statelab lab` did not start: on JupyterHub, Binder or VS Code."""
    if "ipykernel" in sys.modules and Path("aids").is_dir() and Path("00_start_here.ipynb").exists():
        os.environ.update(NO_TELEMETRY)
