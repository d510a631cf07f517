"""Reading files into runs. Data flows formats -> cells -> columns (or logs) -> load."""
