"""The report's sections on ranks and on history."""

import numpy as np
import polars as pl
from pages import Page


def runs(accuracies, **columns):
    random, size = np.random.default_rng(0), 400
    tables = [
        pl.DataFrame(
            {"name": f"r{number}", "id": range(size), "correct": random.random(size) < accuracy}
        ).with_columns(**{name: pl.lit(values[number]) for name, values in columns.items()})
        for number, accuracy in enumerate(accuracies)
    ]
    return pl.concat(tables)


def verbs(page):
    return {command.split()[1] for command in page.within("commands", "code")}


def test_several_models_get_ranks_and_a_frontier_but_no_history(store):
    dates = [f"2026-03-0{day}" for day in (1, 2, 3)]
    table = runs([0.9, 0.7, 0.5], cost=[9.0, 1.0, 5.0], date=dates, model=["a", "b", "c"])
    store.ingest(table, run_by="name")
    said = " ".join(store.report("*", output="report.html", resamples=500).conclusions)
    assert "ahead of these on both risk and cost: r0, r1." in said
    assert {"rank", "history"} & verbs(Page("report.html")) == {"rank"}


def test_dated_runs_of_one_model_get_a_history(store):
    dates = [f"2026-03-{day}" for day in range(10, 16)]
    store.ingest(runs([0.9] * 4 + [0.6] * 2, date=dates), run_by="name")
    said = " ".join(store.report("*", output="report.html", resamples=500).conclusions)
    assert "accuracy got worse at r4" in said
    assert "history" in verbs(Page("report.html"))
