import json
import math
import statistics
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from selpred.errors import InputError
from selpred.ingest.raw_signals import expand, from_class_probabilities
from selpred.signals import (
    class_probability_signals,
    consistency_signals,
    retrieval_signals,
    token_signals,
)

reference = st.fixed_dictionaries(
    {"similarity": st.floats(0, 1), "reference_score": st.none() | st.integers(0, 3)}
)
entry = st.fixed_dictionaries({"logprob": st.floats(-900, 0)})
token = st.fixed_dictionaries(
    {"logprob": st.floats(-900, 0), "top_logprobs": st.lists(entry, max_size=4)}
)
answers = st.lists(st.none() | st.integers(0, 3), max_size=7)


def of(statistic, values):
    return statistic(values) if values else None


@given(st.lists(reference, max_size=5))
def test_retrieval_signals_match_the_statistics_module(references):
    similarities = [r["similarity"] for r in references]
    scores = [r["reference_score"] for r in references if r["reference_score"] is not None]
    assert retrieval_signals(references) == pytest.approx(
        {
            "retrieval_reference_count": len(references),
            "retrieval_similarity_mean": of(statistics.fmean, similarities),
            "retrieval_similarity_max": of(max, similarities),
            "retrieval_reference_score_mean": of(statistics.fmean, scores),
            "retrieval_reference_score_std": of(statistics.pstdev, scores),
        }
    )


@given(st.lists(token, max_size=5))
def test_token_signals_match_scipy(tokens):
    tops = [[e["logprob"] for e in t["top_logprobs"]] for t in tokens if t["top_logprobs"]]
    expected = {
        "token_msp": of(statistics.fmean, [math.exp(t["logprob"]) for t in tokens]),
        "token_pe": of(statistics.fmean, [stats.entropy(special.softmax(top)) for top in tops]),
        "token_energy": of(statistics.fmean, [special.logsumexp(top) for top in tops]),
    }
    assert token_signals({"content": tokens}) == pytest.approx(expected, abs=1e-10)


@given(answers.filter(bool))
def test_consistency_signals_match_their_definition(samples):
    modal = min(statistics.multimode(samples), key=lambda value: -1 if value is None else value)
    assert consistency_signals(samples) == pytest.approx(
        {
            "consistency_modal_score": modal,
            "consistency_modal_count": samples.count(modal),
            "consistency_modal_confidence": samples.count(modal) / len(samples),
            "consistency_score_std": of(statistics.pstdev, [s for s in samples if s is not None]),
            "consistency_na_rate": samples.count(None) / len(samples),
        }
    )


@given(answers, st.randoms())
def test_the_order_of_samples_never_breaks_a_tie(samples, rng):
    assert consistency_signals(rng.sample(samples, len(samples))) == consistency_signals(samples)


def test_class_signals_match_scipy():
    matrix = np.vstack([np.random.default_rng(0).dirichlet(np.ones(4), 50), [0, 0.5, 0.5, 0]])
    signals, ordered = class_probability_signals(matrix), np.sort(matrix)
    assert signals["prediction"].tolist() == [row.index(max(row)) for row in matrix.tolist()]
    assert signals["confidence"] == pytest.approx(ordered[:, -1])
    assert signals["margin"] == pytest.approx(ordered[:, -1] - ordered[:, -2])
    assert signals["neg_entropy"] == pytest.approx(-stats.entropy(matrix, axis=1))
    assert from_class_probabilities(matrix).equals(pl.DataFrame(signals))


@pytest.mark.parametrize(
    ("name", "cells", "function", "full"),
    [
        (
            "refs",
            st.lists(reference),
            retrieval_signals,
            [{"similarity": 0.5, "reference_score": 1}],
        ),
        (
            "lp",
            st.lists(token),
            token_signals,
            [{"logprob": -1.0, "top_logprobs": [{"logprob": -1.0}]}],
        ),
        ("consistency_samples", answers, consistency_signals, [1]),
    ],
)
@given(data=st.data())
def test_a_column_gives_the_same_bits_as_the_public_function(name, cells, function, full, data):
    rows = [full, *data.draw(st.lists(st.none() | cells, max_size=4))]
    series = pl.Series(rows, dtype=pl.Series([full]).dtype)
    for cell, signals in zip(rows, expand(name, series).rows(named=True), strict=True):
        assert signals == (dict.fromkeys(signals) if cell is None else function(cell))


def test_a_slice_of_a_column_gives_the_signals_of_its_own_rows():
    series = pl.Series([{"content": [{"logprob": -1.0}]}, None, {"content": [{"logprob": 0.0}]}])
    assert expand("logprobs", series[1:]).rows() == [(None,), (1.0,)]


def test_text_answers_have_agreement_but_no_spread():
    signals = consistency_signals(["b", "a", "b", "a", None])
    assert (signals["consistency_modal_score"], signals["consistency_score_std"]) == ("a", None)
    assert expand("samples", pl.Series([["b", "a", "b", "a", None]])).rows() == [(2, 0.4, 0.2)]


def test_an_api_clients_objects_work_as_they_are():
    tokens = [SimpleNamespace(logprob=math.log(0.5), top_logprobs=None)]
    assert token_signals(SimpleNamespace(content=tokens))["token_msp"] == 0.5
    assert retrieval_signals(np.array([0.5, 1.0]))["retrieval_similarity_max"] == 1
    assert retrieval_signals(None)["retrieval_reference_count"] == 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("draws", [[1, 2]]),
        ("samples", [[0.5, 1.5]]),
        ("embedding", [[-0.5, -0.1]]),
        ("choice_logprobs", [[-0.5, -0.1]]),
        ("top_logprobs", [[{"logprob": -0.5}]]),
        ("labels", [[{"annotator": "a"}]]),
        ("logprobs", [-0.5]),
    ],
)
def test_other_columns_are_not_taken_for_raw_material(name, cells):
    assert expand(name, pl.Series(cells)) is None


@pytest.mark.parametrize(
    "call",
    [
        lambda: token_signals([0.9]),
        lambda: token_signals([{"token": "a"}]),
        lambda: token_signals("text"),
        lambda: retrieval_signals([{"score": 0.5}]),
        lambda: retrieval_signals([math.inf]),
        lambda: consistency_signals([[1], [2]]),
        lambda: class_probability_signals([2.0, -1.0]),
        lambda: class_probability_signals([0.2, 0.2]),
        lambda: class_probability_signals([[1.0], [0.5, 0.5]]),
        lambda: expand("logprobs", pl.Series([[0.9]])),
        lambda: expand("references", pl.Series([[{"similarity": "high"}]])),
    ],
)
def test_bad_material_is_refused(call):
    with pytest.raises(InputError):
        call()


def test_the_public_functions_need_no_store():
    code = "import sys, selpred.signals; assert not {'duckdb', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_consistency_matches_what_the_phq8_scorer_recorded(shared):
    experiment = json.loads((shared / "oracle/run_a.json").read_text())["experiments"][0]
    items = [s for p in experiment["results"]["results"] for s in p["item_signals"].values()]
    column = pl.Series([item["consistency_samples"] for item in items], dtype=pl.List(pl.Int64))
    for item, ours in zip(items, expand("samples", column).rows(named=True), strict=True):
        if ours["consistency_na_rate"] == 1:
            # The scorer writes 0 for the spread of no score.
            assert ours.pop("consistency_score_std") is None
        assert ours == pytest.approx({name: item[name] for name in ours}, abs=1e-6)
