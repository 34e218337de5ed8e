"""The key for the hash that turns a run's secrets into placeholders."""

import hashlib
import os
from contextlib import suppress

import platformdirs
from filelock import FileLock

from statelab import paths


def placeholder_key(shared_run_id: str | None) -> bytes:
    """Make a run's key. Without it, nobody can test a guess at a secret against the secret's placeholder.

    It is random and never stored, unless processes share the run and so must agree on it. Then it comes
    from a file in the user's state folder, away from the database and its exports.
    """
    if shared_run_id is not None:
        path = platformdirs.user_state_path("statelab") / "placeholders.key"
        with suppress(OSError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock"), timeout=10):
                if not path.exists():
                    paths.write_whole(path, os.urandom(32), private=True)
                return hashlib.blake2b(ascii(shared_run_id).encode(), key=path.read_bytes()[:64]).digest()
    return os.urandom(32)
