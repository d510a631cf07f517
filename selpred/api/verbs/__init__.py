"""The methods of `Store`: signatures and docstrings, by family of verbs."""
