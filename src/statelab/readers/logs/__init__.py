"""Traces and agents' logs: the files that show each real request, and so become a run rather than a transcript.

Each is a module with `recognises(document)` and `read(document, name)`, which returns a Run. The document is
the file's JSON value, or the list of its lines' values. The first module that recognises it reads it.
"""

from types import ModuleType

LOGS: tuple[ModuleType, ...] = ()
