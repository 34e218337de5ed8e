"""The %%typescript cell magic, which saves a cell as a module or runs it under Node."""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from IPython import get_ipython

from aids.listing import DESK
from statelab import StatelabError
from statelab.course.kit import install_node_packages, run_typescript


class Node:
    """A scratch folder for TypeScript, which lasts as long as the kernel. `endpoint` is the model it may call.

    In a notebook, a new Node takes over the folder of the one before, so the saved files stay.
    """

    def __init__(self, endpoint: Any) -> None:
        self.endpoint = endpoint
        install_node_packages()
        shell = get_ipython()
        earlier = getattr(shell and shell.find_cell_magic("typescript"), "__self__", None)
        self._scratch = getattr(earlier, "_scratch", None) or tempfile.TemporaryDirectory(prefix="statelab-")
        self.folder = Path(self._scratch.name)
        shutil.copyfile(DESK / "browser.ts", self.folder / "browser.ts")
        if shell:
            shell.register_magic_function(self.cell, "cell", "typescript")

    def cell(self, name: str, code: str) -> None:
        """With a file name, save the cell for others to import. Without one, run it in a new process."""
        if (name := name.strip()) and not re.fullmatch(r"[\w-]+\.ts", name):
            raise StatelabError(f"%%typescript takes nothing, or a file name such as desk.ts, not {name!r}.")
        # A blank line replaces the %%typescript line, so that Node's line numbers match the cell's.
        (self.folder / (name or "cell.ts")).write_text(f"\n{code}", encoding="utf-8")
        if not name:
            self.run("cell.ts")

    def run(self, name: str, endpoint: Any = None, /, **settings: str) -> None:
        """Run a saved file and print what it prints. It finds `settings` and an endpoint in process.env.

        The endpoint is the one given here, or else the Node's own.
        """
        model = endpoint or self.endpoint
        access = {"BASE_URL": model.base_url, "API_KEY": model.api_key, "MODEL": model.model}
        done = run_typescript(self.folder / name, access | settings)
        print(done.stdout, end="")
        if done.stderr:
            print(done.stderr, end="", file=sys.stderr)
