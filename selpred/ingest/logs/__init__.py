"""Stage 3, for harness logs and API output: each record becomes an outcome."""
