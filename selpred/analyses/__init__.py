"""A file or folder per verb. `catalog` lists them."""
