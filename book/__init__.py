"""The course and its documentation as a static site. See "The book" in docs/developing.md."""
