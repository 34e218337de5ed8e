"""Running a notebook offline, in a kernel of this Python and a fresh copy of the course."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from statelab.course.copying import copy_course
from statelab.language import ENGLISH
from statelab.telemetry import NO_TELEMETRY


class OwnKernel(AsyncKernelManager):
    """A kernel of this Python. A "python3" kernel that the user has installed may not have statelab."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"kernel_spec_manager": KernelSpecManager(kernel_dirs=[])})


@contextmanager
def scratch_course(language: str = ENGLISH) -> Iterator[tuple[Path, dict[str, str]]]:
    """A temporary copy of the course, and an environment that records there and uses the offline model."""
    with tempfile.TemporaryDirectory(prefix="statelab-", ignore_cleanup_errors=True) as folder:
        copy_course(Path(folder), language)
        yield Path(folder), {**os.environ, **NO_TELEMETRY, "STATELAB_MODEL": "", "STATELAB_HOME": folder}
