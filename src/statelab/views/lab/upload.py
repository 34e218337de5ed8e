"""An upload button that notices a file which is too large to arrive.

ipywidgets sends a file as one websocket message. Jupyter's server drops the connection if a message is over
10 MiB (Tornado's `websocket_max_message_size`), and the kernel is told nothing. So a link in the browser
copies the button's value to a second widget. That copy is sent first, as JSON, which has the file's name and
size but not its bytes.
"""

from collections.abc import Callable
from typing import Any

import ipywidgets as w
from traitlets import List

from statelab.language import translate

MAX_BYTES = 10 * 2**20 - 2**12  # the message also has headers


class _Announcing(w.Box):  # type: ignore[misc]
    files: Any = List().tag(sync=True)


class Upload(w.Box):  # type: ignore[misc]
    """`arrived` gets a file's name and bytes, and `too_large` its name and size."""

    def __init__(self, arrived: Callable[[str, bytes], None], too_large: Callable[[str, int], None]) -> None:
        super().__init__(layout={"flex": "none"})
        self._arrived, self._too_large = arrived, too_large
        self._add_button()

    def _add_button(self) -> None:
        self.button = w.FileUpload(
            description=translate("Upload"), tooltip=translate("Any file that statelab.load reads")
        )
        self.announced = _Announcing([self.button])
        self._link = w.jsdlink((self.button, "value"), (self.announced, "files"))
        self.button.observe(self._read, "value")
        self.announced.observe(self._check_size, "files")
        self.children = [self.announced]

    def _read(self, change: Any) -> None:
        for file in change["new"]:
            self._arrived(file["name"], file["content"])

    def _check_size(self, change: Any) -> None:
        for file in change["new"]:
            if file["size"] > MAX_BYTES:
                # A widget whose message was lost waits for the answer, and never sends again. So replace it.
                old = self._link, self.announced, self.button
                self._add_button()
                for widget in old:
                    widget.close()
                self._too_large(file["name"], file["size"])
