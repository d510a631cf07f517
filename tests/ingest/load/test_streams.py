import numpy as np
import polars as pl

from selpred.ingest.load import streams


def test_long_lists_reach_duckdb_whole_in_batches_of_a_few_megabytes():
    draws = pl.Series(np.arange(1_500_000.0).reshape(1000, 1500)).arr.to_list()
    frame = pl.DataFrame({"draws": draws})
    batches = list(streams._gathered(frame.iter_slices(700), frame.schema))
    assert pl.concat(batches).equals(frame)
    assert max(batch.height for batch in batches) * 1500 * 8 < 3e6
