"""The store in memory is used again, and keeps nothing of an earlier call."""

import polars as pl
import pytest

from selpred.store import access, catalog


def test_the_next_call_gets_the_same_store_with_no_rows(store):
    frame = pl.DataFrame({"id": [1, 2], "group": 0, "topic": "a", "token_msp": 0.5, "correct": 1})
    store.evaluate(frame, resamples=0)
    with access.throwaway() as first:
        for table in catalog.stored_columns(first, "store"):
            assert first.value(f"SELECT count(*) FROM _selpred.{table}") == 0, table
        assert first.value("SELECT current_setting('ieee_floating_point_ops')")
        with access.throwaway() as meanwhile:
            assert meanwhile is not first
    with access.throwaway() as second:
        assert second in (first, meanwhile)


def test_a_store_that_met_an_error_is_not_used_again():
    with pytest.raises(KeyboardInterrupt), access.throwaway() as first:
        first.execute("BEGIN")
        raise KeyboardInterrupt
    with access.throwaway() as second:
        assert second is not first
