"""Stage 3, for tables: each column gets its role, and each row becomes an outcome."""
