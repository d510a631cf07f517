"""Ids that are stored as numbers are the same ids as their text, in every path."""

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import columns, refusal, stored, write

import selpred
from selpred.ingest import spool
from selpred.ingest.formats import lines
from selpred.ingest.load import packed_keys, staging
from selpred.store import keys

WHOLE = ["0", "7", "10", "999999999999999999"]
IDS = [*WHOLE, "07", "00", "+7", "-7", "-0", "7.0", "1e2", "0x7", "1_0", "q", "1" + "0" * 18]
IDS += [str(2**63 - 1), str(2**63), "9" * 25, "\u0667"]
ROWS = "SELECT item, group_id FROM outcomes WHERE run = '{}' ORDER BY item"


def table(ids):
    return pl.DataFrame({"id": ids, "group": ids[::-1], "correct": 1})


def test_sql_and_the_reader_agree_on_which_ids_are_numbers(store):
    store.ingest(table(IDS))
    packed = packed_keys.packed("item", pl.Series(IDS))
    assert packed["item_number"].drop_nulls().cast(pl.String).to_list() == WHOLE
    by_sql = ", ".join(keys.parts("item", "item").values())
    rows = stored(store, f"SELECT {by_sql} FROM _selpred.outcomes ORDER BY row_index")
    assert rows == pl.DataFrame(packed).rows()


def test_every_id_keeps_its_text_through_appending_and_an_export(store):
    whole = table(IDS)
    store.ingest(whole.head(3), run="a")
    store.ingest(whole, run="a", append=True)
    store.export("exported")
    other = selpred.open("other.duckdb")
    other.ingest("exported")
    for each in (store, other):
        assert each.sql(ROWS.format("a")).frame.rows() == sorted(whole.drop("correct").rows())
        assert each.ingest(whole, run="a").frame["action"].item() == "unchanged"


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int64, pl.UInt64, pl.Float64])
def test_typed_ids_are_the_items_that_their_text_is(store, dtype):
    store.ingest(table(["3", "20", "100"]), run="a")
    typed = table(pl.Series([3, 20, 100]).cast(dtype))
    assert store.ingest(typed, run="a").frame["action"].item() == "unchanged"


def test_negative_and_huge_typed_ids_stay_exact():
    for ids in (pl.Series([-5, 5, 2**63 - 1]), pl.Series([1, 2**64 - 1], dtype=pl.UInt64)):
        assert columns(table(ids))["item"] == [str(n) for n in ids]


def test_a_repeated_id_is_found_among_chunks_of_numbers_and_of_text(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1)
    monkeypatch.setattr("selpred.ingest.formats.sources._BLOCK", 64)
    monkeypatch.setattr(staging, "_KEYS_AT_ONCE", 16)
    rows = "".join(f"{n * 10},1\n" for n in range(100))
    message = refusal(write(f"id,correct\n{rows}q,1\n50,0\n"))
    assert 'line 103: item "50" is already on line 7' in message


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Int64, pl.UInt64])
def test_the_spool_gives_back_columns_that_rise_evenly_and_those_that_nearly_do(monkeypatch, dtype):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    even = 5 + 3 * np.arange(20_000)
    swapped = even.copy()
    swapped[[70, 71]] = even[[71, 70]]
    frame = pl.DataFrame({"a": even, "b": swapped, "c": even[::-1], "d": 4}).cast(dtype)
    waiting = spool.Spool()
    waiting.add("all", frame)
    waiting.add("even", frame.select("a", "d"))
    (whole,), (part,) = waiting.frames("all"), waiting.frames("even")
    waiting.close()
    assert whole.select(frame.columns).equals(frame) and whole["a"].dtype == dtype
    assert part.equals(frame.select("a", "d"))
