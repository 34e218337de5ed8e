"""Installing conda-forge packages together: python -m statelab.services.conda PREFIX SPEC...

It runs as a separate process, because it needs an event loop and a notebook is already running one.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def _install(prefix: str, *specs: str) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    size = sum(record.size or 0 for record in records) / 1e6
    names = ", ".join(record.name.normalized for record in records)
    print(f"{len(records)} packages, {size:.0f} MB: {names}", flush=True)
    await install(records, prefix, show_progress=False, execute_link_scripts=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print(" ".join(str(error).split()), file=sys.stderr, flush=True)
        status = 1
    # Rattler's threads cannot be stopped, and sometimes crash Python as it shuts down. That would
    # look like a failed install: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    os._exit(status)
