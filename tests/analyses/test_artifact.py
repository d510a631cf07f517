"""`evaluate-artifact`, against the evaluator that it replaces and against selpred's own verbs."""

import json

import pytest
from phq8_fixtures import artifact
from samples import printed, row

import selpred


def written(tmp_path, name, **keywords):
    (tmp_path / name).write_text(json.dumps(artifact(**keywords)))
    return name


def assert_same(found, expected, tolerance=1e-9):
    """The same keys in the same order; intervals within Monte Carlo error."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_same(
                found[key], expected[key], {"ci95": None, "drop_rate": 0.01}.get(key, tolerance)
            )
    elif tolerance is None and expected is not None:
        assert found == pytest.approx(expected, abs=0.1 * (expected[1] - expected[0]))
    elif isinstance(expected, list) and expected and isinstance(expected[0], dict):
        assert found == expected
    else:
        assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("kind", ["single", "paired"])
def test_the_output_is_the_evaluators(cli, shared, tmp_path, monkeypatch, kind):
    expected = json.loads((shared / f"oracle/sample_metrics_{kind}.json").read_text())
    monkeypatch.chdir(shared / "oracle")
    inputs = [
        word
        for one in expected["inputs"]
        for word in ("--input", one["path"], "--mode", one["mode"])
    ]
    flags = [
        "--confidence",
        "llm",
        "--bootstrap-resamples",
        2000,
        "--output",
        tmp_path / "out.json",
    ]
    cli("evaluate-artifact", *inputs, *flags)
    found = json.loads((tmp_path / "out.json").read_text())
    assert_same(found | {"created_at": None}, expected | {"created_at": None})


def test_intervals_are_the_evaluators_within_monte_carlo_error(store, shared):
    for case in json.loads((shared / "oracle/expected_bootstrap.json").read_text())["rows"]:
        flags = {"mode": case["mode"], "confidence": case["variant"], "loss": case["loss"]}
        found = store.evaluate_artifact(shared / "oracle" / case["run"], **flags)
        assert_same(
            found["confidence_variants"][case["variant"]]["bootstrap"]["ci95"], case["ci95"], None
        )


def test_it_gives_the_numbers_of_compare_and_drops_failures_unasked(store, tmp_path):
    document = artifact()
    person = document["experiments"][1]["results"]["results"][2]
    person |= {
        "success": False,
        "ground_truth_items": {},
        "predicted_items": {},
        "item_signals": {},
    }
    (tmp_path / "run.json").write_text(json.dumps(document))
    found = store.evaluate_artifact(["run.json"] * 2, mode=["zero_shot", "few_shot"])
    assert list(found["confidence_variants"]) == ["llm", "total_evidence"]
    assert (
        found["population"]["participants_included"],
        found["comparison"]["participants_failed_right"],
    ) == (19, 1)
    with pytest.raises(selpred.SelpredError, match="8 failed"):
        store.compare("run.json")
    ours = row(store.compare("run.json", intersection=True, ci="percentile"), metric="aurc")
    delta = found["comparison"]["deltas"]["llm"]["aurc_full"]
    assert delta == {"delta": ours["estimate"], "ci95": [ours["ci_low"], ours["ci_high"]]}
    assert not store.path.exists()


def test_a_run_with_no_answers_has_areas_of_zero_here_only(store, tmp_path):
    document = artifact(participants=2, modes=["few_shot"])
    for person in document["experiments"][0]["results"]["results"]:
        person["predicted_items"] = dict.fromkeys(person["predicted_items"])
    (tmp_path / "run.json").write_text(json.dumps(document))
    block = store.evaluate_artifact("run.json")["confidence_variants"]["llm"]
    assert (block["cmax"], block["aurc_full"], block["augrc_at_c"]["value"]) == (0, 0, 0)
    assert row(store.evaluate("run.json"), metric="aurc")["estimate"] is None


def test_different_participants_need_the_flag(cli, tmp_path):
    names = [written(tmp_path, f"{n}.json", participants=n, modes=["few_shot"]) for n in (5, 4)]
    inputs = ["--input", names[0], "--input", names[1], "--output", "-"]
    assert "--intersection-only" in cli("evaluate-artifact", *inputs, code=1).stderr
    comparison = printed(cli("evaluate-artifact", *inputs, "--intersection-only"))["comparison"]
    assert (comparison["participants_left_only"], comparison["participants_overlap_total"]) == (
        1,
        4,
    )


def test_a_file_with_two_modes_needs_one_named(cli, tmp_path):
    name = written(tmp_path, "run.json", participants=3)
    assert "zero_shot, few_shot" in cli("evaluate-artifact", "--input", name, code=1).stderr
    assert "aurc_full" in cli("evaluate-artifact", "--input", name, "--mode", "few_shot").stdout
    assert len(list(tmp_path.glob("data/outputs/selective_prediction_metrics_*.json"))) == 1
    refused = cli(
        "evaluate-artifact", "--input", name, "--mode", "few_shot", "--output", name, code=1
    )
    assert "will not be overwritten" in refused.stderr
