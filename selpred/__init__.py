"""selpred: find out whether a model knows when it is wrong."""
