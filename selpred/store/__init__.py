"""The DuckDB file: connections, locks, migrations. The only importer of duckdb."""
