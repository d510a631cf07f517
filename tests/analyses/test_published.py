"""Figures that other programs, or papers, give for the same inputs."""

import json
from collections import defaultdict

import polars as pl
import pytest
from samples import estimates, row

import selpred

SAME_NAME = ("aurc", "augrc", "aurc_optimal", "augrc_optimal", "eaurc", "eaugrc", "aurc_achievable")


def load(shared, name):
    return json.loads((shared / "oracle" / name).read_text())


def wanted_of(expected):
    wanted = {name: expected[name] for name in SAME_NAME}
    wanted |= {f"{area}@0.5": expected[f"{area}_at_c"]["value"] for area in ("aurc", "augrc")}
    wanted |= {f"risk@{at}": p and p["value"] for at, p in expected["mae_at_coverage"].items()}
    return wanted if expected["n_working_points"] else dict.fromkeys(wanted)


def assert_matches(store, run, by_signal):
    """The expected figures of several signals, which share a loss and a list of metrics."""
    first = next(iter(by_signal.values()))
    flags = {"signal": list(by_signal), "loss": first["loss"], "resamples": 0}
    result = store.evaluate(run, metric=["coverage", *wanted_of(first)], **flags)
    curves = store.curve(run, **flags).frame
    for signal, expected in by_signal.items():
        found = estimates(result, signal=signal)
        assert (found.pop("coverage") or 0) == pytest.approx(expected["cmax"], abs=1e-9), signal
        assert found == pytest.approx(wanted_of(expected), abs=1e-9), signal
        points = curves.filter(signal=signal)
        assert points.height == expected["n_working_points"], signal
        for name, values in (expected.get("curve") or {}).items():
            assert points[name].to_list() == pytest.approx(values, abs=1e-9), signal


@pytest.mark.parametrize("name", ["a", "b_old", "c1", "d_nan"])
def test_phq8_runs_match_their_own_evaluator(store, shared, name):
    expected = load(shared, f"expected_{name}.json")
    store.ingest(shared / "oracle" / expected["run"], run="run")
    uncalibrated = [case for case in expected["rows"] if case["calibrator"] is None]
    assert uncalibrated
    together = defaultdict(dict)
    for case in uncalibrated:
        together[case["mode"], case["loss"]][case["variant"]] = case
    assert sum(map(len, together.values())) == len(uncalibrated)
    for (mode, _), by_signal in together.items():
        assert_matches(store, f"run/{mode}", by_signal)
    for case in expected["must_fail"]:
        if case["calibrator"] is None:
            with pytest.raises(selpred.SelpredError, match=case["missing_key"]):
                store.evaluate(f"run/{case['mode']}", signal=case["variant"], loss=case["loss"])


def test_the_evaluators_edge_cases_match(store, shared):
    for number, case in enumerate(load(shared, "expected_edge_cases.json")["rows"]):
        # One unanswered-for row at each end of the scale gives abs_norm the PHQ-8 range.
        ends = [{"pred": 0, "gt": truth, "confidence": 0, "part": "scale"} for truth in (0, 3)]
        items = [item | {"part": "case"} for item in case["items"]] + ends
        table = pl.DataFrame(
            items, {"pred": pl.Int64, "gt": pl.Int64, "confidence": pl.Float64, "part": pl.String}
        )
        store.ingest(table, run=f"case{number}", map="truth=gt", dataset=f"case{number}")
        assert_matches(Only(store, "part = 'case'"), f"case{number}", {"confidence": case})


class Only:
    """A store whose analyses all keep the same rows."""

    def __init__(self, store, where):
        self._store, self._where = store, where

    def __getattr__(self, verb):
        return lambda *runs, **flags: getattr(self._store, verb)(*runs, where=self._where, **flags)


@pytest.mark.parametrize(
    ("name", "ece", "aurc", "augrc"),
    [
        ("resnet110", 0.047504, 0.008403303, 0.006965995),
        ("densenet40", 0.055003, 0.009231899, 0.007911180),
    ],
)
def test_cifar_classifiers_give_the_published_ece_and_fd_shifts_areas(
    store, shared, name, ece, aurc, augrc
):
    found = estimates(
        store.evaluate(
            shared / "data/reliability-diagrams" / f"probs_{name}_c10_logits.csv", resamples=0
        )
    )
    assert found["ece"] == pytest.approx(ece, abs=5e-7)
    assert (found["aurc"], found["augrc"]) == pytest.approx((aurc, augrc), abs=5e-10)


def test_the_llm_study_works_as_the_readme_shows_and_gives_its_published_figures(
    cli, store, shared
):
    source = shared / "data/llm-confidence/llm-confidence-correct.csv.gz"
    cli("ingest", source, "--run-by", "llm", "--map", "item=qset,question_id")
    llamas = [f"Meta-Llama-3.1-{size}-Instruct" for size in ("8B", "70B")]
    cli(
        "compare",
        *llamas,
        "--signal",
        "stated_confidence",
        "--intersection",
        "--by",
        "qset",
        "--resamples",
        1000,
        "-o",
        "delta.parquet",
    )
    delta = pl.read_parquet("delta.parquet").filter(pl.col("cohort_key").is_null(), metric="augrc")
    assert delta["verdict"].item() == "better"
    summary = store.sql("FROM selective_summary('gpt-4o', 'stated_confidence')").frame.row(
        0, named=True
    )
    flags = {"signal": "stated_confidence", "resamples": 0}
    assert summary == pytest.approx(
        estimates(store.evaluate("gpt-4o", metric=list(summary), **flags)), abs=1e-12
    )
    # The paper keeps the items that all 11 models answered, and closes its bins on the right.
    items = store.sql("SELECT item FROM outcomes GROUP BY item HAVING count(*) = 11").frame["item"]
    where = f"qset = 'boolq_valid' AND item IN ({', '.join(map(repr, items))})"
    boolq = store.evaluate("gpt-4o", where=where, bin_closed="right", **flags)
    assert row(boolq, metric="accuracy")["n"] == 2503
    assert estimates(boolq)["accuracy"] == pytest.approx(0.85297643, abs=1e-8)
    assert estimates(boolq)["ece"] == pytest.approx(0.07992010, abs=1e-8)
