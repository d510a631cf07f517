"""The report: one HTML page that needs no script and makes no request."""
