"""Results as text, files and pages. Nothing here knows more than a result."""
