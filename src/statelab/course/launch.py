"""Opening JupyterLab in a learner's copy of the course."""

import os
import sysconfig
from pathlib import Path

from statelab import paths
from statelab.language import language_of
from statelab.telemetry import NO_TELEMETRY

FIRST_LESSON = "00_start_here.ipynb"


def open_lab(folder: Path, browser: bool, port: int | None) -> None:
    """Run JupyterLab on loopback, with its own token authentication, until it is stopped."""
    os.environ["STATELAB_HOME"] = str(paths.home() if os.environ.get("STATELAB_HOME") else folder)
    os.environ |= NO_TELEMETRY
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # a user's own "python3" kernel would not have statelab
    # The `statelab` command must be found in JupyterLab's terminals, and by `!statelab` in a cell.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    os.chdir(folder)
    options = [
        "--ServerApp.ip=127.0.0.1",
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}",
        # News, the check for updates and the extension catalogue would all go online.
        # The settings also save a notebook every few seconds, so that `statelab reset` finds what was typed,
        # and choose JupyterLab's own language.
        f"--LabApp.app_settings_dir={Path(__file__).with_name('lab_settings') / language_of(folder)}",
        "--LabApp.extension_manager=readonly",
        "--allow-root",  # containers often have no other user
    ]
    if os.name != "nt":  # JupyterLab may otherwise start a login shell, which sets PATH again
        terminal = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        options.append(f"--ServerApp.terminado_settings={terminal!r}")
    options += [] if browser else ["--no-browser"]
    options += [] if port is None else [f"--port={port}", "--ServerApp.port_retries=0"]
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(options)  # type: ignore[no-untyped-call,unused-ignore]
