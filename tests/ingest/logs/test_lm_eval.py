import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import PRIVATE, damaged, everything_in, garbled, is_refused, read_runs, written
from scipy.special import softmax

from selpred.errors import InputError, UsageError
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.detection import without_companions

TIME = "2026-01-02T03-04-05.678901"


def row(doc_id, responses, choices=("a", "bbbb"), target="0", **more):
    arguments = [{"arg_0": PRIVATE, "arg_1": f" {choice}"} for choice in choices]
    if not isinstance(responses[0], str):
        responses = [[str(number), "False"] for number in responses]
    return {
        "doc_id": doc_id,
        "doc": {"q": f"{PRIVATE} {doc_id}", "label": 0, "subject": "law"},
        "target": target,
        "arguments": {f"gen_args_{n}": argument for n, argument in enumerate(arguments)},
        "resps": [[response] for response in responses],
        "filtered_resps": responses,
        "filter": "none",
        "doc_hash": f"hash{doc_id}",
        **more,
    }


@pytest.fixture
def samples(tmp_path):
    return lambda rows, task="my_task": written(tmp_path / f"samples_{task}_{TIME}.jsonl", rows)


@pytest.fixture
def results(tmp_path):
    def write(figures, documents=1):
        document = {
            "results": {"my_task": figures},
            "configs": {"my_task": {"description": PRIVATE}},
            "n-shot": {"my_task": 0},
            "n-samples": {"my_task": {"effective": documents}},
            "model_name": "org/model",
            "config": {"model_args": f"api_key={PRIVATE}"},
        }
        return written(tmp_path / f"results_{TIME}.json", document)

    return write


@given(st.lists(st.lists(st.floats(-2000, 0), min_size=2, max_size=5), min_size=1, max_size=5))
def test_the_reader_returns_what_was_written(samples, likelihoods):
    picks = [each.index(max(each)) for each in likelihoods]
    rows = [
        row(n, each, "ABCDE"[: len(each)], "B", acc=float(picks[n] == 1))
        for n, each in enumerate(likelihoods)
    ]
    (run,) = read_runs(samples(rows))
    assert run.fields["item", "prediction", "truth", "correct"].rows() == [
        (f"my_task/{n}", str(pick), "1", pick == 1) for n, pick in enumerate(picks)
    ]
    assert run.signals["confidence"].to_list() == pytest.approx(
        [softmax(x).max() for x in likelihoods]
    )
    assert run.signals.columns == ["confidence", "margin", "neg_entropy"]
    assert (run.info.dataset, run.tags.columns) == ("my_task", ["subject"])


@pytest.mark.parametrize(
    ("metric", "scores"),
    [("acc", [-1, -2]), ("acc_norm", [-1, -0.5]), ("acc_mutual_info", [-0.5, 3])],
)
def test_the_confidence_is_the_softmax_that_matches_the_metric(samples, metric, scores):
    metrics = {"acc": 1.0, "acc_norm": 0.0, "acc_mutual_info": 0.0, "f1": [0, 1]}
    path = samples([row(0, [-1, -2, -0.5, -5], ["a", "bbbb"] * 2, **metrics)])
    (run,) = read_runs(path, scorer=metric)
    assert run.signals["confidence"][0] == pytest.approx(softmax(scores).max())
    assert run.fields["prediction", "correct"].row(0) == (("0", 1) if metric == "acc" else ("1", 0))
    with pytest.raises(UsageError, match="no per-item metric"):
        read_runs(path, scorer="f1")


def test_the_likelihood_of_the_right_answer_is_no_signal(samples):
    (run,) = read_runs(samples([row(0, [-0.1], acc=1, perplexity=-0.1)]))
    assert run.signals.is_empty()


def test_an_error_rate_is_not_taken_for_a_credit(samples):
    (run,) = read_runs(samples([row(0, ["words"], wer=0.25)]))
    assert run.fields["status"].to_list() == ["unscored"]


def test_the_logged_score_is_trusted_and_an_unclear_target_left_unknown(samples):
    rows = [row(0, [-1, -2], ("1", "2"), "1", acc=1.0), row(1, [-1, -2], acc=0.0)]
    (run,) = read_runs(samples(rows))
    assert run.fields["truth", "correct"].rows() == [(None, 1), ("0", 0)]
    assert "On 1 row the logged score is not that of the likeliest choice" in run.notes


@pytest.mark.parametrize("named", [True, False])
def test_filters_stay_apart_and_a_missed_answer_abstains(samples, results, named):
    answers = {"strict": ["[invalid]", "4"], "loose": ["5", "4"]}
    rows = [
        row(
            n,
            [answer],
            target="4",
            exact_match=float(answer == "4"),
            filter=name if named else None,
        )
        for name, each in answers.items()
        for n, answer in enumerate(each)
    ]
    samples(rows)
    path = results({"exact_match,strict": 0.5, "exact_match,loose": 0.5}, 2)
    strict, loose = read_runs(path)
    assert strict.info.part == ("my_task/strict" if named else "my_task/filter_1")
    assert strict.fields["status"].to_list() == ["abstained", "answered"]
    assert "1 abstention as wrong, which explains all" in strict.notes
    assert "the same as the log's exact_match,loose" in loose.notes
    assert read_runs(path, grade="[invalid]=0")[0].fields["correct"].to_list() == [0, 1]


def test_a_samples_file_that_was_cut_short_is_called_so(samples, results):
    samples([row(0, [-1, -2], acc=1.0)])
    (run,) = read_runs(results({"acc,none": 0.25}, documents=4))
    assert "cut short: it holds 1 of 4 documents" in run.notes


def test_a_run_has_one_name_whichever_file_is_given(samples, results):
    path, totals = samples([row(0, [-1, -2], acc=1.0)]), results({"acc,none": 1.0})
    (direct,), (through,) = read_runs(path), read_runs(totals)
    assert direct.info.name == f"{totals.stem}/{through.info.part}"
    assert direct.info.manifest == through.info.manifest
    assert direct.info.manifest["model"] == "org/model"
    assert PRIVATE not in everything_in(direct)
    assert [s.path for s in without_companions([Source(path), Source(totals)])] == [totals]


def test_totals_alone_are_refused_with_the_remedy(results):
    with pytest.raises(InputError, match="--log_samples"):
        read_runs(results({"acc,none": 1.0}))


def test_renamed_files_of_one_task_share_a_dataset(tmp_path):
    rows = [row(0, [-1, -math.inf], acc=1.0)]
    first, second = (read_runs(written(tmp_path / n, rows))[0] for n in ("a.jsonl", "b.json"))
    assert first.info.dataset == second.info.dataset
    assert first.signals["confidence"][0] == 1


def test_damage_gives_our_error_and_no_other(samples, results):
    rows = [row(0, [-1, -2], acc=1.0, acc_norm=1.0), row(1, ["4"], acc=0.0, metrics=["acc"])]
    totals = results({"acc,none": 0.5}, 2)
    options = [{}, {"scorer": "acc_norm", "keep_text": True}]
    refused = sum(is_refused(samples(damaged(rows, n)), **options[n % 2]) for n in range(150))
    path, document = samples(rows), json.loads(totals.read_text())
    refused += sum(is_refused(written(totals, damaged(document, seed))) for seed in range(50))
    whole = path.read_bytes()
    for seed in range(40):
        path.write_bytes(garbled(whole, seed))
        refused += is_refused(path)
    assert refused > 50


@pytest.mark.parametrize("scorer", ["acc", "acc_norm", "acc_mutual_info"])
def test_the_harness_own_files_reconcile_row_by_row(shared, scorer):
    runs = read_runs(next((shared / "logs/lm-eval").glob("results_*")), scorer=scorer)
    verdicts = {run.info.part: run.info.manifest["reconciliation"]["verdict"] for run in runs}
    assert verdicts == {
        "toy_gen/strict": "explained",
        **dict.fromkeys(["toy_gen/raw", "toy_letter", "toy_mc"], "equal"),
    }
    fields = runs[-1].fields
    assert (fields["prediction"] == fields["truth"]).to_list() == fields["correct"].to_list()


def test_all_files_together_import_each_run_once(store, samples, results):
    path, totals = samples([row(0, [-1, -2], acc=1.0)]), results({"acc,none": 1.0})
    assert store.ingest(path, totals).frame["run", "action"].rows() == [
        (f"{totals.stem}/my_task", "added")
    ]
    assert store.ingest(path).frame["action"].to_list() == ["unchanged"]


def test_another_document_under_the_same_id_is_never_paired(store, samples):
    store.ingest(samples([row(0, [-1, -2], acc=1.0)]), run="first")
    with pytest.raises(InputError, match="doc_hash:other"):
        store.ingest(samples([row(0, [-1, -2], acc=1.0, doc_hash="other")]), run="second")


def test_nested_groups_are_runs_that_reconcile_pooled_or_by_subgroup(samples, tmp_path):
    scores = {"a": [1], "b": [0, 0, 1], "c": [1, 1]}
    for task, own in scores.items():
        samples([row(n, [s - 2, -1.5], acc=s) for n, s in enumerate(own)], task)
    document = {
        "results": {"top": {"acc,none": 0.75}, "stem": {"acc,none": 0.5}},
        "group_subtasks": {"top": ["stem", "c"], "stem": ["a", "b"], "c": [], "loop": ["loop"]},
        "n-shot": {},
    }
    runs = {r.info.part: r for r in read_runs(written(tmp_path / f"x_{TIME}.json", document))}
    assert runs.keys() == {"a", "b", "c", "stem", "top"}
    assert runs["stem"].info.manifest["reconciliation"]["verdict"] == "equal"
    assert "as --macro subgroup does, which explains all" in runs["top"].notes
    assert runs["top"].tags["task", "subgroup"].unique().sort("task").rows() == [
        *(("a", "stem"), ("b", "stem"), ("c", None))
    ]


def test_a_group_keeps_filters_apart_and_names_the_tasks_that_it_lacks(samples, tmp_path):
    for task in "ab":
        samples([row(0, ["4"], exact_match=n, filter=f) for n, f in enumerate("xy")], task)
    document = {"results": {}, "group_subtasks": {"all": ["a", "b", "c"]}, "n-shot": {}}
    runs = read_runs(written(tmp_path / f"results_{TIME}.json", document))
    groups = {run.info.part: run for run in runs if run.info.is_suite}
    assert {part: run.fields["correct"].to_list() for part, run in groups.items()} == {
        "all/x": [0, 0],
        "all/y": [1, 1],
    }
    assert "lacks the samples of some of its tasks: c" in groups["all/x"].notes


def test_a_rounding_error_above_one_is_full_credit_and_partial_credit_keeps_its_signal(samples):
    credits = [1.0000000000000002, 0.5, 0.5, 0]
    (run,) = read_runs(samples([row(n, [-1, -2], acc=c) for n, c in enumerate(credits)]))
    assert run.fields["correct"].to_list() == [1, 0.5, 0.5, 0]
    assert "confidence" in run.signals


def test_samples_vote_by_the_tasks_own_filter(samples, tmp_path):
    texts = ["= 7, not 8", "= 7 or 9", "= 8 or 7", "= 7"]
    samples([row(0, ["7"], exact_match=1.0) | {"resps": [texts]}])
    steps = [
        {"function": "take_first_k", "k": 3},
        {"function": "regex", "regex_pattern": r"= (\d)"},
    ]
    configs = {"my_task": {"filter_list": [{"name": "none", "filter": steps}]}}
    document = {"results": {}, "configs": configs, "n-shot": {}}
    (run,) = read_runs(written(tmp_path / f"results_{TIME}.json", document))
    assert run.signals["consistency_agreement"].item() == 0.5


def test_settings_are_kept_and_secrets_are_not(samples, tmp_path):
    samples([row(0, [-1, -2], acc=1.0)])
    config = {"model_args": "pretrained=org/m,api_key=abc", "gen_kwargs": {"temperature": 0.7}}
    document = {"results": {}, "n-shot": {}, "config": config}
    (run,) = read_runs(written(tmp_path / f"results_{TIME}.json", document))
    assert run.info.manifest["model_args"] == {"pretrained": "org/m"}
    assert run.info.manifest["generation"] == {"temperature": 0.7}


def lmms_row(doc_id, answer, **metrics):
    counts = [{"input_tokens": 9, "output_tokens": 1}]
    own = {"doc_id": doc_id, "target": "A", "filtered_resps": answer, "token_counts": counts}
    return own | {"input": f"{PRIVATE} {doc_id}", **metrics}


def test_lmms_eval_gives_scores_in_objects_tokens_and_percentages(tmp_path):
    answers = [("A", 1.0), ("B", 0.0), ("", 0.0), ("A", 1.0)]
    rows = [
        lmms_row(n, answer, average={"score": score, "category": "maps"})
        for n, (answer, score) in enumerate(answers)
    ]
    written(tmp_path / "20260806_102223_samples_mm_star.jsonl", rows)
    totals = {"results": {"mm_star": {"average,none": 50}}, "n-shot": {}, "date": "20260806_102223"}
    (run,) = read_runs(written(tmp_path / "20260806_102223_results.json", totals))
    assert (run.info.format, run.info.dataset) == ("lmms-eval", "mm_star")
    assert run.fields["prediction", "correct"].rows() == [
        ("A", 1),
        ("B", 0),
        (None, None),
        ("A", 1),
    ]
    assert run.tags.row(2, named=True) == {"category": "maps", "reason": "no_response"}
    assert run.signals.row(0, named=True) == {"input_tokens": 9, "output_tokens": 1}
    assert "gives a percentage, which explains all" in run.notes
    assert run.info.manifest["created_at"] == "2026-08-06T10:22:23"
    assert PRIVATE not in everything_in(run)


def test_lmms_eval_rows_may_each_have_their_own_metric_or_one_likelihood(tmp_path):
    rows = [
        lmms_row(0, "no", seeing={"score": 0}),
        lmms_row(1, ["-0.1", "True"], sums={"score": 1}),
    ]
    (run,) = read_runs(written(tmp_path / "mme.jsonl", rows))
    assert run.fields["prediction", "correct"].rows() == [("no", 0), (None, 1)]
    refused = sum(is_refused(written(tmp_path / "d.jsonl", damaged(rows, n))) for n in range(60))
    assert refused > 5
