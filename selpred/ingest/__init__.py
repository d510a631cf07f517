"""Reading the files people have into runs: readers, mapping, validation, loading."""
