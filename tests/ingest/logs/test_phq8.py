import gzip
import json
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import (
    damaged,
    everything_in,
    garbled,
    is_refused,
    read_runs,
    reordered,
    written,
)
from phq8_fixtures import QUESTIONS, artifact

from selpred.errors import InputError, UsageError
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs import rows as log_rows
from selpred.ingest.logs.detection import reader_for


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def participants(document, experiment=0):
    return document["experiments"][experiment]["results"]["results"]


@given(st.integers(0, 999), st.integers(1, 5), st.sets(st.integers(300, 304), max_size=2))
def test_the_reader_returns_what_was_written(path, monkeypatch, seed, count, failed):
    monkeypatch.setattr(log_rows, "_WAITING_VALUES", 300)
    document = artifact(seed, count, failed=failed)
    runs = read_runs(written(path, document))
    assert [run.info.part for run in runs] == ["zero_shot", "few_shot"]
    for n, run in enumerate(runs):
        rows = iter(run.fields.hstack(run.signals).hstack(run.tags).rows(named=True))
        for participant in participants(document, n):
            for question in QUESTIONS:
                row, id_ = next(rows), str(participant["participant_id"])
                assert (row["item"], row["group"]) == (f"{id_}/{question}", id_)
                assert (row["question"], row["split"]) == (question, "test")
                if not participant["success"]:
                    assert row["status"] == "error"
                    continue
                truth = participant["ground_truth_items"][question]
                answer = participant["predicted_items"][question]
                assert (row["truth"], row["truth_value"]) == (str(truth), truth)
                assert row["prediction_value"] == answer
                assert row["status"] == ("abstained" if answer is None else "answered")
                assert row["correct"] == (None if answer is None else answer == truth)
                signals = participant["item_signals"][question]
                assert run.signals.width == 14
                assert all(row[name] == signals[name] for name in run.signals.columns)
                assert row["inference_used"] == json.dumps(signals["inference_used"])
        assert next(rows, None) is None


def test_absent_and_null_stay_apart(path):
    document = artifact(participants=1)
    signals = participants(document)[0]["item_signals"]
    del signals["NoInterest"]["token_msp"], signals["Tired"]
    signals["Depressed"]["token_msp"], signals["Sleep"]["token_msp"] = None, math.nan
    values = read_runs(written(path, document))[0].signals["token_msp"]
    assert values.is_nan().to_list()[:5] == [True, None, None, True, False]


def test_key_order_and_gzip_change_nothing(path, tmp_path):
    document = artifact(participants=60)
    packed = tmp_path / "other.gz"
    packed.write_bytes(gzip.compress(json.dumps(reordered(document)).encode()))
    for plain, other in zip(read_runs(written(path, document)), read_runs(packed), strict=True):
        assert plain.info.manifest == other.info.manifest
        assert all(
            getattr(plain, f).equals(getattr(other, f)) for f in ("fields", "signals", "tags")
        )


def test_the_oldest_form_imports_with_what_it_has(path):
    results = artifact(participants=2)["experiments"][1]["results"]
    for participant in results["results"]:
        del participant["item_signals"]
    document = {"timestamp": "2025-12-01T10:00:00", "experiments": [{**results, "mae": math.nan}]}
    (run,) = read_runs(written(path, document))
    assert (run.info.part, run.info.dataset, run.fields.height) == ("few_shot", "phq8", 16)
    assert run.signals.is_empty()
    assert run.info.manifest["summary"]["mae"] is None
    assert run.info.manifest["created_at"] == "2025-12-01T10:00:00"


@pytest.mark.parametrize(
    ("given_split", "split", "dataset"),
    [
        ("paper-train", "train", "phq8-paper"),
        ("paper-val", "dev", "phq8-paper"),
        ("paper", None, "phq8-paper"),
        ("dev", "dev", "phq8"),
        ("train+dev", None, "phq8"),
    ],
)
def test_the_two_split_schemes_have_their_own_datasets(path, given_split, split, dataset):
    run = read_runs(written(path, artifact(participants=1, split=given_split)))[0]
    assert (set(run.fields["split"]), run.info.dataset) == ({split}, dataset)


def test_a_repeated_mode_gets_a_name_of_its_own(path):
    runs = read_runs(written(path, artifact(participants=1, modes=("a", "a_2", "a", "a"))))
    assert [run.info.part for run in runs] == ["a", "a_2", "a_3", "a_4"]


def test_unknown_keys_are_kept(path):
    document = artifact(participants=1)
    document["run_metadata"]["cluster"] = "c1"
    participants(document)[0]["item_signals"]["Sleep"].update(novel=0.5, route="short")
    run = read_runs(written(path, document))[0]
    assert run.info.manifest["run_metadata"]["cluster"] == "c1"
    assert (run.info.manifest["model"], run.info.manifest["git_dirty"]) == (
        "synthetic-scorer",
        False,
    )
    assert (run.signals["novel"][2], run.tags["route"][2]) == (0.5, "short")


def test_free_text_is_stored_only_on_request(path):
    written(path, artifact(failed=[300]))
    run, kept = read_runs(path)[0], read_runs(path, keep_text=True)[0]
    for words in ("synthetic words", "synthetic failure"):
        assert words not in everything_in(run)
        assert words in everything_in(kept)
    assert (
        run.info.columns["inference_marker"] == run.info.columns["error"] == "left out (free text)"
    )


def test_tag_and_drop_apply_to_signal_keys(path):
    written(path, artifact(participants=2))
    run = read_runs(path, tag="keyword_evidence_count", drop="token_pe,token_msp")[0]
    assert set(run.tags["keyword_evidence_count"]) == {"0", "1"}
    assert not {"token_pe", "token_msp", "keyword_evidence_count"} & set(run.signals.columns)
    with pytest.raises(UsageError, match='Did you mean "token_pe"'):
        read_runs(path, drop="token_p")
    with pytest.raises(UsageError, match="--run-by does not apply"):
        read_runs(path, run_by="mode")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p["predicted_items"].pop("Sleep"), '"301": predicted_items lacks Sleep'),
        (lambda p: p["predicted_items"].update(Sleep=4), 'predicted_items.Sleep is "4"'),
        (lambda p: p["predicted_items"].update(Sleep=1.5), 'predicted_items.Sleep is "1.5"'),
        (lambda p: p["predicted_items"].update(Sleep=True), 'predicted_items.Sleep is "true"'),
        (lambda p: p["ground_truth_items"].update(Sleep=None), 'truth_items.Sleep is "null"'),
        (lambda p: p.pop("success"), "success is missing"),
        (lambda p: p.pop("participant_id"), "participant_id is missing"),
        (lambda p: p["item_signals"]["Sleep"].update(token_pe="high"), '301/Sleep.*"high" is not'),
        (lambda p: p["item_signals"]["Sleep"].update(token_pe=math.inf), "301/Sleep.*Infinity"),
    ],
)
def test_a_bad_participant_is_named(path, spoil, message):
    document = artifact(participants=3)
    spoil(participants(document)[1])
    with pytest.raises(InputError, match=rf"run\.json, line 1.*{message}"):
        read_runs(written(path, document))


def test_damage_gives_our_error_and_no_other(path):
    document = artifact(participants=2, failed=[301], modes=["few_shot"])
    refused = sum(is_refused(written(path, damaged(document, seed))) for seed in range(150))
    for seed in range(60):
        path.write_bytes(garbled(json.dumps(document).encode(), seed))
        refused += is_refused(path)
    assert refused > 100


@pytest.mark.parametrize(
    "text",
    [
        "id,experiments\n1,2\n",
        '{"id": 1, "epoch": 2, "doc_id": 3}\n{"id": 2, "epoch": 2, "doc_id": 4}\n',
        '{"experiments": [{"results": [{"id": 1, "correct": true}]}]}',
        '{"eval": "x", "samples": [{"id": 1, "epoch": 1, "correct": 1}]}',
        '[{"alias": "a"}]',
        "",
    ],
)
def test_a_plain_table_is_not_claimed(path, text):
    path.write_text(text)
    assert reader_for(Source(path)) is None


@pytest.mark.parametrize("name", ["a", "b_old", "c1", "d_nan"])
def test_counts_match_the_original_evaluator(shared, name):
    population = json.loads((shared / f"oracle/expected_{name}.json").read_text())["population"]
    runs = {run.info.part: run for run in read_runs(shared / f"oracle/run_{name}.json")}
    for mode, expected in population.items():
        errors = runs[mode].fields.filter(pl.col("status") == "error").height
        assert errors == 8 * expected["participants_failed"]
        assert runs[mode].fields.height - errors == expected["items_total"]
