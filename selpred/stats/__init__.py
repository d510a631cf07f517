"""Arrays in, numbers out: no store and no I/O."""
