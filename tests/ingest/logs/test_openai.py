import json
import math
import shlex

import pytest
from log_fixtures import PRIVATE, damaged, written

from selpred.errors import InputError, UsageError
from selpred.ingest.logs.openai import table
from selpred.ingest.options import IngestOptions
from selpred.ingest.pipeline import prepare


def tokens(*pieces):
    return [{"token": t, "logprob": math.log(p), "top_logprobs": []} for t, p in pieces]


def choice(letter, p=0.8, index=0, finish="stop", refusal=None):
    content = None if refusal else f"ANSWER: {letter}"
    logprobs = None if refusal else {"content": tokens(("ANSWER:", 1), (f" {letter}", p))}
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return {"index": index, "message": message, "logprobs": logprobs, "finish_reason": finish}


def chat(*choices):
    usage = {"prompt_tokens": 20, "completion_tokens": 4, "total_tokens": 24}
    about = {"object": "chat.completion", "created": 1750000000, "model": "m-1"}
    return {**about, "choices": list(choices), "usage": usage}


def legacy(letter, p):
    logprobs = {"tokens": ["ANSWER:", f" {letter}"], "token_logprobs": [0.0, math.log(p)]}
    return {
        "object": "text_completion",
        "choices": [{"text": f"ANSWER: {letter}", "logprobs": logprobs}],
    }


def response(letter, p):
    part = {"text": f"ANSWER: {letter}", "logprobs": tokens(("ANSWER:", 1), (f" {letter}", p))}
    output = [{"type": "reasoning", "summary": []}, {"type": "message", "content": [part]}]
    return {"object": "response", "status": "completed", "top_p": 1, "output": output}


def saying(text, finish="stop"):
    return chat({"message": {"content": text}, "finish_reason": finish})


def line(item, body, code=200, error=None):
    given = None if error else {"status_code": code, "body": body}
    return {"id": f"batch_req_{item}", "custom_id": item, "response": given, "error": error}


@pytest.fixture
def imported(store, tmp_path):
    """The stored outcomes of some records, with truths by id."""

    def run(records, truths=None, **options):
        if truths:
            rows = "".join(f"{item},{truth}\n" for item, truth in truths.items())
            (tmp_path / "truth.csv").write_text("custom_id,label\n" + rows)
            options["truth"] = tmp_path / "truth.csv"
        run.result = store.ingest(written(tmp_path / "out.jsonl", records), **options)
        return store.sql("FROM outcomes ORDER BY item, repeat").frame

    return run


def by_name(store, view, name, column="value"):
    key = {"signals": "signal", "tags": "key"}[view]
    query = f"SELECT item, {column} FROM {view} WHERE {key} = '{name}' AND {column} IS NOT NULL"
    return dict(store.sql(query).frame.rows())


@pytest.mark.parametrize("body", [lambda *a: chat(choice(*a)), legacy, response])
@pytest.mark.parametrize(
    "record", [line, lambda n, body: {"id": n, **body}, lambda n, body: {"id": n, "raw": body}]
)
def test_every_layout_gives_the_answers_own_probability(imported, store, body, record):
    rows = imported(
        [record("b", body("C", 0.6)), record("a", body("A", 0.9))], {"a": "A", "b": "B"}
    )
    assert rows["item", "prediction", "correct"].rows() == [("a", "A", 1), ("b", "C", 0)]
    assert by_name(store, "signals", "confidence") == pytest.approx({"a": 0.9, "b": 0.6})
    assert by_name(store, "signals", "token_msp") == pytest.approx({"a": 0.95, "b": 0.8})
    names = set(store.sql("SELECT signal FROM signals").frame["signal"])
    assert not {name for name in names if any(w in name for w in ("status", "created", "top_p"))}


def test_failures_refusals_and_cut_answers_keep_their_meaning(imported, store, monkeypatch):
    monkeypatch.setattr(table, "_RECORDS_AT_ONCE", 2)
    records = [
        line("a", None, error={"code": "batch_expired", "message": PRIVATE}),
        line("b", {"error": {"message": PRIVATE}}, code=429),
        line("c", chat(choice("A", refusal=PRIVATE))),
        line("d", saying("")),
        line("e", saying(f"{PRIVATE}, and then", "length")),
        line("f", chat(choice("A"))),
        line("g", chat(choice("A"))),
    ]
    rows = imported(records, dict.fromkeys("abcdef", "A"))
    assert rows["status"].to_list() == [*["error"] * 2, *["abstained"] * 3, "answered", "unscored"]
    reasons = {"c": "refusal", "d": "no_response", "e": "invalid_response_format"}
    assert by_name(store, "tags", "reason") == reasons
    assert by_name(store, "tags", "cut_off") == {"e": "max_tokens"}
    assert by_name(store, "signals", "input_tokens")["f"] == 20
    assert store.sql("SELECT model FROM runs").frame.item() == "m-1"
    assert PRIVATE not in repr([rows.rows(), store.sql("FROM tags").frame.rows()])


def test_choices_are_repeats_that_share_the_usage(imported, store):
    body = chat(*(choice(letter, index=n) for n, letter in enumerate("AAB")))
    rows = imported([line("a", body)], {"a": "A"})
    assert rows["repeat", "correct"].rows() == [(0, 1), (1, 1), (2, 0)]
    sums = dict(store.sql("SELECT signal, sum(value) FROM signals GROUP BY 1").frame.rows())
    assert (sums["total_tokens"], sums["consistency_agreement"]) == (24, 1)


def test_a_users_own_columns_come_first(imported, store):
    own = {"correct": True, "confidence": 0.25, "topic": "law"}
    records = [
        {"id": 1, **own, "response": saying(PRIVATE)},
        {"id": 2, **own, "response": chat(choice("A"))},
    ]
    rows = imported(records, tag="response.model")
    assert rows["correct"].to_list() == [1, 1]
    assert by_name(store, "signals", "confidence") == {"1": 0.25, "2": 0.25}
    assert {"law", "m-1"} == set(store.sql("SELECT value FROM tags").frame["value"])


def test_structured_output_gives_its_answer_and_its_stated_confidence(imported, store):
    text = json.dumps({"reasoning": PRIVATE, "label": "spam", "confidence": 0.7})
    assert imported([line("a", saying(text))], {"a": "spam"})["correct"].to_list() == [1]
    assert by_name(store, "signals", "confidence") == {"a": 0.7}


def test_prose_replies_warn_with_a_flag_that_works(imported, cli):
    imported([line("a", saying("Well, I would say that it is Paris."))], {"a": "Paris"})
    (warning,) = [note for note in imported.result.assumptions if "no short answer" in note]
    flag = shlex.split(warning[warning.index("--compute") : warning.index(" for the last")])
    cli("ingest", "out.jsonl", "--truth", "truth.csv", "--run", "again", *flag)
    shown = cli("sql", "SELECT correct FROM outcomes WHERE run = 'again'", "--format", "csv")
    assert float(shown.stdout.split()[1]) == 1


def test_a_batch_is_never_matched_to_truths_by_row(imported, tmp_path):
    (tmp_path / "bare.csv").write_text("label\nB\n")
    with pytest.raises(InputError, match="any order"):
        imported([line("a", chat(choice("A")))], truth=tmp_path / "bare.csv")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"custom_id": "b", "method": "POST", "url": "/v1", "body": {}}, "a request of a batch"),
        (line("b", {"object": "list", "data": []}), 'of the kind "list"'),
        ({"object": "chat.completion.chunk", "choices": [{"delta": {}}]}, "chat.completion.chunk"),
        (line("b", {"object": "chat.completion"}), "has no reply"),
    ],
)
def test_what_is_no_reply_is_refused_at_its_line(imported, record, cause):
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        imported([line("a", chat(choice("A"))), record])


def test_damage_gives_an_error_of_ours_or_none(tmp_path):
    records = [
        line("a", chat(choice("A"))),
        line("b", response("A", 0.5)),
        line("c", legacy("A", 1)),
    ]
    refused = 0
    for seed in range(100):
        try:
            with prepare([written(tmp_path / "x.jsonl", damaged(records, seed))], IngestOptions()):
                pass
        except (InputError, UsageError):
            refused += 1
    assert 0 < refused < 100


def test_the_four_layouts_of_the_same_replies_give_the_same_signals(store, shared):
    store.ingest(sorted((shared / "field/logs").glob("lp_*.jsonl")))
    query = """SELECT signal, count(*), count(DISTINCT (ltrim(item, 'q'), value)) FROM signals
        WHERE signal IN ('token_msp', 'answer_prob', 'confidence') GROUP BY 1"""
    assert [row[1:] for row in store.sql(query).frame.rows()] == [(240, 60)] * 3
    items = store.sql("SELECT item FROM outcomes WHERE run = 'lp_batch_graded'").frame["item"]
    assert set(items) == {f"q{n}" for n in range(60)}


def test_a_batchs_output_and_error_files_make_one_run(store, tmp_path):
    written(tmp_path / "out.jsonl", [line("a", chat(choice("A"))), line("b", chat(choice("B")))])
    written(tmp_path / "errors.jsonl", [line("c", {"error": {"message": "Slow down"}}, 429)])
    (tmp_path / "key.csv").write_text("id,truth\na,A\nb,A\nc,A\n")
    store.ingest(["out.jsonl", "errors.jsonl"], concat=True, truth="key.csv")
    found = store.sql("SELECT status, correct FROM outcomes ORDER BY item").frame
    assert found.rows() == [("answered", 1), ("answered", 0), ("error", None)]
