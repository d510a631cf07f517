import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from ingest.tables_support import stored, write

from selpred.errors import InputError, UsageError

VERDICTS = "id,judge\na,PASS\nb,fail\nc,Unknown\nd,\n"
SCORES = "SELECT prediction, truth, correct, status FROM outcomes WHERE run = '{}' ORDER BY item"


@pytest.fixture
def judged(store):
    store.ingest(write(VERDICTS), run="j")
    return store


def label(store, content, **keywords):
    return store.ingest(write(content, "labels.csv"), kind="labels", **keywords)


def resolved(store):
    return stored(store, "SELECT item, label, resolution FROM resolved_labels ORDER BY run, item")


def notes(result):
    return " ".join(result.assumptions)


def records(name, *rows):
    return write("\n".join(map(json.dumps, rows)), name)


def test_a_verdict_is_scored_once_its_answer_has_a_label(judged):
    assert {row[3] for row in stored(judged, SCORES.format("j"))} == {"unscored"}
    label(judged, "id,annotator,label\na,x,pass\nb,x,PASS\nc,x,FAIL\nd,x,FAIL\n", run="j")
    assert stored(judged, SCORES.format("j")) == [
        ("PASS", "PASS", 1, "answered"),
        ("FAIL", "PASS", 0, "answered"),
        (None, "FAIL", None, "unscored"),
        (None, "FAIL", None, "unscored"),
    ]
    sql = "SELECT is_unknown FROM _selpred.verdicts ORDER BY row_index"
    assert stored(judged, sql) == [(False,), (False,), (True,), (False,)]


def test_importing_labels_or_verdicts_again_changes_nothing(judged):
    content = "id,annotator,label\na,x,FAIL\na,x,FAIL\nb,y,FAIL\n"
    assert [label(judged, content).counts["added"] for _ in range(2)] == [2, 0]
    again = judged.ingest(write(VERDICTS), run="j").frame
    assert again.select("action", "answered").row(0) == ("unchanged", 2)


def test_a_change_of_mind_and_back_keeps_all_three_labels(judged):
    for day, word in enumerate(["PASS", "FAIL", "PASS"], 1):
        label(judged, f"id,annotator,label,time\na,x,{word},2024-01-0{day}\n")
        assert stored(judged, SCORES.format("j"))[0][1] == word
    assert stored(judged, "SELECT count(*) FROM labels") == [(3,)]


def test_two_labels_with_no_time_void_the_vote_until_one_has_a_time(judged):
    label(judged, "id,annotator,label\na,x,PASS\n")
    assert "1 vote void" in notes(label(judged, "id,annotator,label\na,x,FAIL\n"))
    assert stored(judged, SCORES.format("j"))[0] == ("PASS", None, None, "unscored")
    label(judged, "id,annotator,label,time\na,x,FAIL,1990-01-01\n")
    assert resolved(judged) == [("a", "FAIL", "resolved")]


def test_resolution_is_that_of_the_definition(store):
    random, n = np.random.default_rng(5), 900
    events = pl.DataFrame(
        {
            "id": random.integers(0, 150, n).astype(str),
            "annotator": random.choice(list("wxyz"), n),
            "label": random.choice(["A", "B", "C", "UNKNOWN"], n),
            "time": random.choice(["", "2024-01-01", "2024-01-02"], n),
        }
    )
    store.ingest(pl.DataFrame({"id": range(150), "judge": "A"}))
    for part in events.iter_slices(300):
        store.ingest(part, kind="labels")
    expected = []
    for (item,), given in sorted(events.partition_by("id", as_dict=True).items()):
        votes = Counter()
        for own in given.partition_by("annotator"):
            latest = set(own.filter(time=own["time"].max())["label"])
            votes.update(latest - {"UNKNOWN"} if len(latest) == 1 else ())
        best = [word for word, count in votes.items() if count == max(votes.values())]
        resolution = {0: "no votes", 1: "resolved"}.get(len(best), "tied")
        expected.append((item, best[0] if len(best) == 1 else None, resolution))
    assert resolved(store) == expected
    assert {row[2] for row in expected} == {"resolved", "tied", "no votes"}
    truths = dict(stored(store, "SELECT item, truth FROM outcomes"))
    assert [truths[item] for item, *_ in expected] == [row[1] for row in expected]


@pytest.mark.parametrize(
    ("header", "keywords"),
    [("annotator1,annotator2", {}), ("p,q", {}), ("p,q", {"map": "label=p,q"})],
)
def test_a_column_per_annotator_gives_a_label_per_filled_cell(judged, header, keywords):
    label(judged, f"id,{header},note\na,PASS,FAIL,hm\nb,,FAIL,so\n", **keywords)
    assert resolved(judged) == [("a", None, "tied"), ("b", "FAIL", "resolved")]
    assert stored(judged, "SELECT count(*), count(DISTINCT annotator) FROM labels") == [(3, 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\na,PASS\nz,PASS\n", 'line 3: the run "j" has no item "z"'),
        ("id,repeat,label\na,1,PASS\n", 'no item "a", repeat 1'),
        ("id,label,inclusion_prob\na,PASS,0\n", '"0" is not above 0'),
        ("label\nPASS\nPASS\nPASS\nFAIL\n", "has no id column"),
        ("id,colour\na,red\n", "no column of labels"),
    ],
)
def test_bad_labels_are_refused_whole(judged, content, message):
    with pytest.raises(InputError, match=message):
        label(judged, content)
    assert resolved(judged) == []


def test_a_dry_run_counts_labels_and_adds_none(judged):
    assert label(judged, "id,label\na,PASS\n", dry_run=True).counts["added"] == 1
    assert resolved(judged) == []


def test_only_judges_of_the_same_answers_share_labels(store):
    file = write(VERDICTS)
    store.ingest(file, run="early", answers="v1")
    store.ingest(file, run="apart")
    with pytest.raises(UsageError, match="Choose with --run"):
        label(store, "id,label\na,PASS\n")
    label(store, "id,label\na,PASS\n", run="early")
    assert "takes 1 label" in notes(store.ingest(file, run="late", answers="v1"))
    assert stored(store, "SELECT run FROM outcomes WHERE correct = 1 ORDER BY 1") == [
        ("early",),
        ("late",),
    ]
    store.delete("early")
    assert stored(store, "SELECT run FROM labels") == [("late",)]
    store.delete("late")
    store.ingest(file, run="late", answers="v1")
    assert resolved(store) == []


def test_replacing_a_run_keeps_its_labels_or_is_refused(judged):
    label(judged, "id,label\na,PASS\n")
    for content, keywords in [
        ("id,judge\nb,PASS\n", {}),
        (VERDICTS, {"dataset": "other"}),
        (VERDICTS, {"answers": "other"}),
        ("id,correct\na,1\n", {}),
    ]:
        with pytest.raises(InputError, match="would lose 1 human label"):
            judged.ingest(write(content), run="j", replace=True, **keywords)
    result = judged.ingest(write("id,judge\na,FAIL\n"), run="j", replace=True)
    assert "keeps 1 label" in notes(result)
    assert stored(judged, SCORES.format("j")) == [("FAIL", "PASS", 0, "answered")]


def test_no_label_passes_to_an_answer_with_another_text(store):
    row = {"input": "q", "output": "one", "judge": "PASS"}
    store.ingest(records("j.jsonl", row | {"labels": [{"outcome": "PASS"}]}))
    other = records("k.jsonl", row | {"output": "two", "label": "FAIL"})
    for keywords in ({"run": "j", "replace": True}, {"answers": "j"}, {"kind": "labels"}):
        with pytest.raises(InputError, match="another output"):
            store.ingest(other, **keywords)


def test_judge_records_bring_labels_tags_items_and_splits(store):
    vote = {"annotator": "x", "outcome": "FAIL", "inclusion_prob": 0.5, "created_at": "2024-01-01"}
    rows = [
        {"input": f"caf\u00e9 {i}", "output": "o", "judge": "PASS", "group_id": f"g{i // 2}"}
        | {"tags": ["b", "a"] if i < 3 else [], "labels": [vote] if i < 5 else []}
        for i in range(60)
    ]
    store.ingest(records("j.jsonl", *rows))
    flat = [
        row
        | {"input": row["input"].replace("\u00e9", "e\u0301"), "tags": "|".join(row["tags"])}
        | {"labels": json.dumps(row["labels"])}
        for row in rows
    ]
    pl.DataFrame(flat).write_csv("j.csv")
    assert store.ingest("j.csv").frame.select("action", "answered").row(0) == ("unchanged", 5)
    assert stored(store, "SELECT DISTINCT label, inclusion_prob FROM resolved_labels") == [
        ("FAIL", 0.5)
    ]
    tags = stored(store, "SELECT key, value, count(*) FROM tags GROUP BY ALL ORDER BY 1")
    assert tags == [("a", "true", 3), ("b", "true", 3), ("tags", "a|b", 3)]
    plain = {"id": range(60), "group": [row["group_id"] for row in rows], "correct": 1}
    store.ingest(pl.DataFrame(plain), run="plain", dataset="other")
    store.split("plain")
    pairs = stored(store, "SELECT DISTINCT group_id, split FROM outcomes")
    assert (len(pairs), {split for _, split in pairs}) == (30, {"train", "dev", "test"})
    rows[9]["labels"] = [vote]
    result = store.ingest(records("j.jsonl", *rows))
    assert result.frame.select("action", "answered").row(0) == ("labelled", 6)


def test_a_hashed_item_never_changes(store):
    store.ingest(records("j.jsonl", {"input": "q", "reference": "r", "judge": "PASS"}))
    assert stored(store, "SELECT item FROM outcomes") == [("6d047f92e7c6afd7",)]


def test_own_values_are_renamed_and_a_mismatch_is_pointed_out(store):
    rows = [{"id": i, "grade": word} for i, word in enumerate(["1", 1.0, "Tie", "junk"])]
    store.ingest(records("j.jsonl", *rows), map="judge=grade", verdict="junk=unknown")
    assert "but the verdicts 1, Tie" in notes(label(store, "id,label\n0,1\n1,1.0\n2,0\n"))
    store.ingest("j.jsonl", map="judge=grade", verdict=["junk=UNKNOWN", "tie=0"], replace=True)
    assert [row[2] for row in stored(store, SCORES.format("j"))] == [1, 1, 1, None]


def test_labels_beside_the_verdicts_are_labels_and_never_signals(store):
    store.ingest(write("id,judge,rater1,rater2,label,confidence\na,1,0,1,1,.9\n"))
    assert stored(store, "SELECT label, most_votes, n_votes FROM resolved_labels") == [("1", 2, 3)]
    assert stored(store, "SELECT signal FROM signals") == [("confidence",)]


def test_a_judge_beside_a_grade_is_a_tag_and_its_run_takes_no_labels(store):
    store.ingest(write("id,judge,correct\na,big-model,1\n"))
    assert stored(store, "SELECT key FROM tags") == [("judge",)]
    with pytest.raises(UsageError, match="holds no verdicts"):
        label(store, "id,label\na,PASS\n", run="run")


def test_pandalm_goes_in_by_flags_alone(store, shared):
    folder = shared / "data/pandalm"
    for name, column in (("gpt-3.5-turbo", "gpt_result"), ("pandalm-7b", "pandalm_result")):
        store.ingest(
            folder / f"{name}-testset-v1.json",
            answers="pairs",
            map={"item": "idx", "judge": column},
            verdict={"Tie": 0, "garbage": "UNKNOWN"},
        )
    store.ingest(folder / "testset-v1.json", kind="labels", map=["item=idx", "group=instruction"])
    sql = "SELECT DISTINCT label, count(*) FROM resolved_labels GROUP BY run, label ORDER BY 1"
    assert stored(store, sql) == [("0", 105), ("1", 422), ("2", 472)]
    assert stored(store, "SELECT count(*) FROM _selpred.verdicts WHERE is_unknown") == [(25,)]
    sql = "SELECT sum(correct), count(DISTINCT group_id) FROM outcomes GROUP BY run ORDER BY run"
    assert stored(store, sql) == [(697, 170), (667, 170)]


def test_ornaments_are_ignored_and_a_star_stands_for_other_values(store):
    file = write(f"id,judge\na,**Pass**\nb,FAIL.\nc,ok\nd,{'well ' * 30}\ne,\n")
    with pytest.raises(InputError, match=r"line 5.*too long for a verdict"):
        store.ingest(file)
    result = store.ingest(file, verdict=["ok=PASS", "*=UNKNOWN"])
    assert "PASS (2), none (1), FAIL (1), UNKNOWN (1)" in notes(result)


def test_labels_go_row_by_row_to_runs_without_ids(store):
    for name, verdict in (("p", "PASS"), ("f", "FAIL")):
        store.ingest(pl.DataFrame({"judge": [verdict] * 2}), run=name, answers="same")
    label(store, "label\nPASS\nPASS\n")
    sql = "SELECT run, sum(correct) FROM outcomes GROUP BY 1 ORDER BY 1"
    assert stored(store, sql) == [("f", 0), ("p", 2)]


def test_records_with_nothing_in_their_lists_go_in(store):
    row = {"input": {"q": "why"}, "output": "o", "judge": None, "tags": [], "labels": []}
    file = records("j.jsonl", *(row | {"repeat_index": i} for i in range(2)))
    for dry_run in (True, False):
        assert store.ingest(file, dry_run=dry_run).counts["unscored"] == 2
