"""The report: the findings of several analyses on one page."""
