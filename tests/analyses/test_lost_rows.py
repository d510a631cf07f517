"""Rows that failed, or lack a signal, never vanish from a result without a word."""

import polars as pl
import pytest
from samples import answers, row

import selpred


def test_a_cohort_that_failed_throughout_is_listed_and_fails_a_bound(store):
    status = pl.when(topic="law").then(pl.lit("error")).otherwise(pl.lit("ok"))
    store.ingest(answers().with_columns(status=status), run="run")
    found = row(store.evaluate("run", by="topic"), cohort_value="law", metric="augrc")
    assert (found["estimate"], found["n"], found["note"]) == (None, 0, "no answered rows")
    with pytest.raises(selpred.CheckError, match="topic=law: accuracy is unknown"):
        store.evaluate("run", by="topic", require="accuracy>=0.1")


def test_verbs_without_a_nulls_flag_do_not_advise_it(store):
    holed = answers().with_columns(confidence=pl.when(pl.col("noise") > 0.1).then("confidence"))
    store.ingest(holed, run="run")
    for verb, flags in ((store.drift, {"reference": "run"}), (store.slices, {})):
        with pytest.raises(selpred.SelpredError, match="--where") as failure:
            verb("run", signal="confidence", **flags)
        assert "--nulls" not in str(failure.value)
