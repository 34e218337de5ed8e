"""Running a notebook offline, in a kernel of this Python and a fresh copy of the course."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from statelab.course.copying import copy_course
from statelab.telemetry import NO_TELEMETRY


class OwnKernel(AsyncKernelManager):
    """Passes over any "python3" kernel that the user has installed, which would not have statelab."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"kernel_spec_manager": KernelSpecManager(kernel_dirs=[])})


@contextmanager
def scratch_course() -> Iterator[tuple[Path, dict[str, str]]]:
    """The folder, and an environment that keeps runs there and uses the offline model."""
    folder = Path(tempfile.mkdtemp(prefix="statelab-"))
    try:
        copy_course(folder)
        yield folder, {**os.environ, **NO_TELEMETRY, "STATELAB_MODEL": "", "STATELAB_HOME": str(folder)}
    finally:
        shutil.rmtree(folder, ignore_errors=True)
