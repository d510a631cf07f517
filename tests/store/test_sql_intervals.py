"""The macros selective_intervals and paired_intervals, against `--ci analytic`."""

import duckdb
import numpy as np
import polars as pl
import pytest
from samples import answers, row

from selpred.errors import SelpredError

METRICS = ["accuracy", "risk", "aurc", "augrc", "auroc"]
NUMBERS = ("estimate", "ci_low", "ci_high")


def graded(seed, n=300, errors=0.3):
    random = np.random.default_rng(seed)
    confidence = random.random(n)
    correct = 1.0 * (random.random(n) > 2 * errors * (1 - confidence))
    return pl.DataFrame({"id": range(n), "confidence": confidence, "correct": correct})


def ratings(seed):
    return answers(seed).with_columns(pl.col("prediction", "truth") * 1.5)


RUNS = {
    "groups": lambda seed: answers(seed, groups=150, decimals=6),
    "ties and abstentions": lambda seed: answers(seed, abstain=0.1 * seed, decimals=1),
    "unequal groups": lambda seed: answers(seed).with_columns(
        group=pl.int_range(pl.len()).sqrt().cast(int)
    ),
    "independent rows": graded,
    "partial credit": lambda seed: graded(seed).with_columns(
        correct=pl.Series(np.random.default_rng(seed).choice(["C", "P", "I"], 300))
    ),
    "one plateau": lambda seed: graded(seed).with_columns(confidence=0.5),
    "no errors": lambda seed: graded(seed, errors=0),
    "one group": lambda seed: graded(seed, 20).with_columns(group=pl.lit("g")),
    "a loss above 1": ratings,
    "a negative loss": lambda seed: graded(seed).with_columns(
        loss=pl.col("confidence").sin() - pl.col("correct")
    ),
}
READING = {"partial credit": {"grade": {"C": 1, "P": 0.25, "I": 0}}}


def assert_equal(macro, python):
    assert macro.frame["metric"].to_list() == METRICS
    for found in macro.frame.to_dicts():
        expected = row(python, metric=found["metric"])
        for name in NUMBERS:
            assert found[name] == pytest.approx(expected[name], abs=1e-9), (name, found, expected)


@pytest.mark.parametrize("kind", RUNS)
def test_both_macros_equal_ci_analytic(store, kind):
    for seed, name in enumerate("ab", start=1):
        store.ingest(RUNS[kind](seed), run=name, **READING.get(kind, {}))
    how = {"signal": "confidence", "metric": METRICS, "ci": "analytic"}
    assert_equal(
        store.sql("FROM selective_intervals('a', 'confidence')"), store.evaluate("a", **how)
    )
    assert_equal(
        store.sql("FROM paired_intervals('a', 'b', 'confidence')"), store.compare("a", "b", **how)
    )


def test_rows_that_one_run_lacks_are_left_out_and_counted(store):
    store.ingest(answers(1), run="a")
    store.ingest(answers(2).slice(7), run="b")
    macro = store.sql("FROM paired_intervals('a', 'b', 'confidence')")
    how = {"signal": "confidence", "metric": METRICS, "ci": "analytic", "intersection": True}
    assert_equal(macro, store.compare("a", "b", **how))
    assert macro.frame["note"].str.contains("scored rows left out: 7").all()


def test_they_run_laterally_over_all_runs_in_another_client(store):
    for seed, name in enumerate("abc"):
        store.ingest(answers(seed, abstain=0.1 * seed), run=name)
    with duckdb.connect(store.path, read_only=True) as client:
        for call in ("selective_intervals({}, 'noise')", "paired_intervals('a', {}, 'noise')"):
            query = f"SELECT r.run, i.* FROM runs AS r, {call.format('r.run')} AS i"
            together = client.sql(query).pl()
            for name in "bc":
                alone = client.sql(f"FROM {call.format(repr(name))} ORDER BY metric").pl()
                own = together.filter(run=name).sort("metric")
                np.testing.assert_allclose(own.select(NUMBERS), alone.select(NUMBERS), atol=1e-12)


@pytest.mark.parametrize(
    ("n", "errors", "note"), [(60, 0.3, "few groups"), (600, 0.02, "few errors"), (600, 0.3, None)]
)
def test_the_note_warns_where_the_command_does(store, n, errors, note):
    store.ingest(graded(0, n, errors), run="a")
    notes = store.sql("SELECT DISTINCT note FROM selective_intervals('a', 'confidence')").frame
    assert notes["note"].to_list() == [note and f"{note}: it may cover less than 95%"]
    kinds = [w["kind"] for w in store.evaluate("a", metric=METRICS, ci="analytic").warnings]
    assert note.replace(" ", "_") in kinds if note else not kinds


def test_runs_that_differ_in_few_groups_get_a_warning_too(store):
    store.ingest(graded(0, 600), run="a")
    store.ingest(graded(0, 600).with_columns(pl.col("correct").clip(pl.col("id") < 20)), run="b")
    macro = store.sql("SELECT note FROM paired_intervals('a', 'b', 'confidence') LIMIT 1")
    assert macro.frame.item().startswith("few groups differ")
    (warning,) = store.compare("a", "b", metric="accuracy", ci="analytic").warnings
    assert warning["kind"] == "few_groups"


def test_runs_with_different_losses_are_refused(store):
    store.ingest(answers(1), run="a")
    store.ingest(answers(2).with_columns(loss=0.5), run="b")
    with pytest.raises(SelpredError, match="different losses"):
        store.sql("FROM paired_intervals('a', 'b', 'confidence')")
