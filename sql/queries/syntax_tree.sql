-- A statement as DuckDB parses it, in JSON.
SELECT json_serialize_sql($statement::VARCHAR, skip_null := true, skip_empty := true)::VARCHAR
