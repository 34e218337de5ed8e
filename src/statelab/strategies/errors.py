"""The one error that statelab raises for a problem its user can fix."""

import re

# A password may hold "@" or "/", so it runs to the last "@". pathlib turns "://" into ":/".
_URL_PASSWORD = re.compile(r"(\w\w:[/\\]{1,2}[^\s:/\\]*:)\S+(?=@)|(\b(?:password|pwd)=)[^\s&;]+", re.I)


def without_passwords(text: str) -> str:
    """The text, with the password taken out of any URL or connection string in it."""
    return _URL_PASSWORD.sub(r"\1\2[redacted]", text)


class StatelabError(Exception):
    """Says what was wrong (`problem`) and what to do (`fix`). It never shows a URL's password."""

    def __init__(self, problem: str = "", fix: str = "") -> None:
        self.problem, self.fix = without_passwords(problem), without_passwords(fix)
        super().__init__(f"{self.problem} {self.fix}" if fix else self.problem)

    def _render_traceback_(self) -> list[str]:
        """Make a notebook show the message alone: the stack would add nothing."""
        return [f"StatelabError: {self}"]
