"""The report: one HTML file that says what went wrong in a run, and what it cost."""
