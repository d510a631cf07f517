import polars as pl
import pytest
from ingest.tables_support import stored, write

from selpred.errors import InputError, UsageError

HEAD = "id,group,correct,confidence,topic\n"
FIRST = HEAD + "a,g,1,0.9,law\nb,h,0,0.4,\n"
ITEM = pl.int_range(30)
KINDS = {
    "answers": {"correct": ITEM % 2, "confidence": ITEM / 40, "topic": pl.format("t{}", ITEM % 3)},
    "gaussians": {"mean": ITEM / 7, "sd": ITEM / 9, "outcome": pl.lit(1.5)},
    "ensembles": {"draws": pl.concat_list(ITEM / 7, ITEM / 3), "outcome": pl.lit(1.5)},
    "verdicts": {"judge": ITEM % 2, "label": ITEM % 3},
}


def append(store, content, **keywords):
    source = write(content) if isinstance(content, str) else content
    return store.ingest(source, run="live", append=True, **keywords)


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_parts_appended_are_the_whole_run(store, kind):
    whole = pl.select(id=ITEM, group=ITEM // 4, **KINDS[kind])
    parts = [whole[:10], whole[5:20].reverse(), whole[5:20], whole[20:]]
    results = [append(store, part) for part in parts]
    actions = [result.frame["action"][0] for result in results]
    assert actions == ["added", "appended", "unchanged", "appended"]
    assert [result.counts["appended"] for result in results[1:]] == [10, 0, 10]
    assert store.ingest(whole, run="live").frame["action"][0] == "unchanged"
    sql = "SELECT list(row_index ORDER BY row_index), count(*) FILTER (status = 'answered')"
    assert stored(store, f"{sql} FROM _selpred.outcomes") == [(list(range(30)), 30)]


def test_new_signals_and_derived_ones_follow(store):
    append(store, FIRST)
    store.derive("doubt", "1 - confidence")
    append(store, "id,correct,age,confidence\nc,1,7,0.25\n")
    sql = "SELECT signal, value FROM signals WHERE item = '{}' ORDER BY 1"
    assert stored(store, sql.format("c")) == [("age", 7), ("confidence", 0.25), ("doubt", 0.75)]
    assert stored(store, sql.format("b")) == [("confidence", 0.4), ("doubt", 0.6)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,h,1,0.4,", 'already has item "b", with other values'),
        ("b,h,0,0.5,", "with other signals"),
        ("b,h,0,0.4,art", "with other tags"),
        ("a,g,1,0.9,", "with other tags"),
        ("b,g,0,0.4,", "already has the group"),
    ],
)
def test_a_conflicting_row_is_refused_and_nothing_is_added(store, row, message):
    append(store, FIRST)
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        append(store, f"{HEAD}c,g,1,0.8,law\n{row}\n")
    assert stored(store, "SELECT n FROM runs") == [(2,)]


@pytest.mark.parametrize(
    ("content", "keywords", "message"),
    [
        ("correct\n1\n", {}, "has ids"),
        ("id,loss\nc,1\n", {}, "has the loss zero_one"),
        ("id,mean,sd\nc,1,1\n", {}, "has the loss zero_one"),
        ("id,judge\nc,PASS\n", {}, "holds no verdicts"),
        ("id,correct\nc,1\n", {"dataset": "other"}, 'of the dataset "default"'),
    ],
)
def test_rows_of_another_kind_are_refused(store, content, keywords, message):
    append(store, FIRST)
    with pytest.raises(InputError, match=message):
        append(store, content, **keywords)


def test_a_run_keeps_its_dataset_and_its_loss(store):
    append(store, "id,prediction,truth\na,1.5,1\n", dataset="own")
    append(store, "id,prediction,truth\nb,4,1\n")
    assert stored(store, "SELECT dataset, loss FROM outcomes ORDER BY item") == [
        ("own", 0.5),
        ("own", 3),
    ]


def test_rows_without_ids_are_known_by_their_time(store):
    first = "time,correct,group\n2024-01-01,1,g\n2024-01-01,1,h\n"
    second = "time,correct,group\n2024-01-02,1,i\n"
    for content in (first, second, second, first):
        append(store, content)
    sql = "SELECT item, group_id FROM outcomes ORDER BY 1"
    assert stored(store, sql) == [("0", "g"), ("1", "h"), ("2", "i")]


def test_rows_without_ids_or_times_are_the_file_as_it_grows(store):
    append(store, "correct,confidence\n1,0.9\n")
    assert append(store, "correct,confidence\n1,0.9\n0,0.2\n").counts["appended"] == 1
    with pytest.raises(InputError, match="whole file as it has grown"):
        append(store, "correct,confidence\n1,0.3\n")


def test_a_dry_run_appends_nothing(store, cli):
    append(store, FIRST)
    file = write(HEAD + "c,g,1,0.8,law\n")
    assert "gains 1 outcome" in cli("ingest", file, "--run", "live", "--append", "--dry-run").output
    assert stored(store, "SELECT n FROM runs") == [(2,)]
    with pytest.raises(UsageError, match="can't go together"):
        append(store, FIRST, replace=True)
