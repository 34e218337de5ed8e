"""statelab's one error. It is defined in strategies/, which must also work as a package of its own."""

from statelab.strategies.errors import StatelabError, without_passwords

__all__ = ["StatelabError", "without_passwords"]
