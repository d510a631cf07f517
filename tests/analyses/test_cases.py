"""Tiny inputs of the kinds that have broken other tools."""

from itertools import permutations

import pytest
from samples import estimates, row


def test_a_confidence_of_one_shares_the_last_bin(store, cases):
    assert estimates(store.evaluate(cases / "confidence_one.csv"))["ece"] == pytest.approx(0.21)


def test_tied_rows_give_the_same_areas_in_any_order(store, cases, tmp_path):
    header, *lines = (cases / "all_tied.csv").read_text().splitlines()
    for order in list(permutations(lines))[::5]:
        (tmp_path / "tied.csv").write_text("\n".join([header, *order]) + "\n")
        found = estimates(store.evaluate("tied.csv", resamples=0))
        assert (found["aurc"], found["augrc"]) == (0.5, 0.25)


def test_all_correct_gets_wilsons_interval_and_no_point_interval(store, cases):
    result = store.evaluate(cases / "all_correct.csv")
    accuracy = row(result, metric="accuracy")
    assert (accuracy["estimate"], accuracy["ci_high"], accuracy["method"]) == (1, 1, "wilson")
    assert accuracy["ci_low"] == pytest.approx(0.7575, abs=5e-5)
    aurc = row(result, metric="aurc")
    assert (aurc["estimate"], aurc["ci_low"]) == (0, 0)
    assert 0.1 < aurc["ci_high"] < 0.4
    auroc = row(result, metric="auroc")
    assert auroc["estimate"] is None
    assert "right and wrong" in auroc["note"]


def test_one_group_gives_no_interval(store, cases):
    accuracy = row(store.evaluate(cases / "one_group.csv"), metric="accuracy")
    assert accuracy["estimate"] == pytest.approx(2 / 3)
    assert (accuracy["ci_low"], accuracy["ci_high"], accuracy["n_groups"]) == (None, None, 1)
    assert "fewer than 2 groups" in accuracy["note"]


def test_abstentions_stay_in_the_denominator_of_coverage(store, cases):
    result = store.evaluate(cases / "abstentions.jsonl")
    assert estimates(result)["accuracy"] == pytest.approx(2 / 3)
    assert estimates(result)["coverage"] == pytest.approx(0.6)
    assert (result.counts["answered"], result.counts["abstained"]) == (3, 2)
