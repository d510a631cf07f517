import hashlib
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from samples import estimates, printed

import selpred
from selpred.guard import Monitor
from selpred.render import layouts

START = datetime(2024, 1, 1)
PAST = 300
UNTIL = START + timedelta(minutes=PAST - 1)


def claims(topic="math", size=1500, stated=(0.6, 1.0), drop=0.0, after=0, shuffled=False, seed=0):
    """A synthetic claim a minute. The first PAST are calibrated; `after` more, and it drops."""
    random = np.random.default_rng([seed, *topic.encode()])
    minute = np.arange(PAST + size)
    confidence = random.uniform(*stated, len(minute))
    correct = random.random(len(minute)) < confidence - drop * (minute >= PAST + after)
    if shuffled:
        random.shuffle(confidence[PAST:])
    return pl.DataFrame(
        {
            "id": [f"{topic}{number}" for number in minute],
            "time": [START + timedelta(minutes=int(number)) for number in minute],
            "topic": topic,
            "version": "v1",
            "confidence": confidence,
            "correct": correct,
        }
    )


def by_class(result):
    return {row["cohort_value"]: row for row in result.frame.to_dicts()}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(scope="module")
def mixed():
    return pl.concat(
        [
            claims("sound"),
            claims("over", stated=(0.9, 0.9), drop=0.3),
            claims("under", stated=(0.6, 0.6), drop=-0.3),
            claims("loose", stated=(0.2, 1.0), shuffled=True),
            claims("late", drop=0.3, after=1000),
            claims("few", size=29),
        ]
    )


def test_each_kind_of_drift_is_told_apart(store, mixed):
    result = store.drift(mixed, reference_until=UNTIL, by="topic")
    rows = by_class(result)
    assert {name: (row["verdict"], row["alarm"]) for name, row in rows.items()} == {
        "sound": ("CALIBRATION_HOLDS", None),
        "over": ("CALIBRATION_DRIFTED", "overconfidence"),
        "under": ("CALIBRATION_DRIFTED", "underconfidence"),
        "loose": ("CALIBRATED_OR_WITHDRAWN", "lost_correlation"),
        "late": ("CALIBRATION_DRIFTED", "overconfidence"),
        "few": ("CALIBRATION_STALE", None),
    }
    late, last = rows["late"], mixed.filter(topic="late").tail(200)
    assert 1000 < late["first_alarm_claim"] < 1300
    assert late["first_alarm_at"] == UNTIL + timedelta(minutes=late["first_alarm_claim"])
    assert late["effective_confidence"] == late["live_accuracy"] == last["correct"].mean()
    gap = last["confidence"].mean() - last["correct"].mean()
    assert late["manifest_digest"] == sha256(f"DRIFT:late:{gap:.3f}")
    assert (late["n"], late["n_live"], late["n_reference"]) == (200, 1500, PAST)
    assert rows["loose"]["effective_confidence"] is None
    assert not result.frame["shared_shift"].any()
    assert len(result.failures) == 5


def test_a_shift_of_every_class_is_one_finding(store):
    frame = pl.concat([claims(topic, 600, drop=0.3) for topic in ("art", "law", "math")])
    result = store.drift(frame, reference_until=UNTIL, by="topic")
    assert result.frame["shared_shift"].all()
    (finding,) = result.conclusions
    assert "shared by all 3" in finding


@pytest.mark.parametrize("rule", ["sequential", "threshold"])
@pytest.mark.parametrize("ties", ["1m", "5m"])
def test_the_monitor_agrees_with_the_batch_command(store, mixed, rule, ties):
    frame = mixed.with_columns(pl.col("time").dt.truncate(ties))
    frame = frame.with_columns(
        version=pl.when(pl.col("id") == "under1790").then(pl.lit("v2")).otherwise("version")
    )
    monitor = Monitor(frame["topic"].unique(), rule=rule)
    for (topic,), past in frame.filter(pl.col("time") <= UNTIL).group_by("topic"):
        time = past["time"].max()
        monitor.calibrate(topic, past["confidence"], past["correct"], time=time, regime="v1")
    store.ingest(frame, run="live")
    start = UNTIL
    for stop in (UNTIL + timedelta(minutes=minutes) for minutes in (40, 700, 1500)):
        for row in frame.filter(pl.col("time").is_between(start, stop, "right")).to_dicts():
            claim = (row["topic"], row["confidence"], row["correct"])
            monitor.observe(*claim, time=row["time"], regime=row["version"])
        result = store.drift(
            "live", reference_until=UNTIL, by="topic", as_of=stop, rule=rule, regime="version"
        )
        for topic, row in by_class(result).items():
            decision = vars(monitor.decide(topic, now=stop)).copy()
            assert decision.pop("claim_class") == topic
            confidence = decision.pop("effective_confidence")
            assert confidence == pytest.approx(row["effective_confidence"], abs=1e-12)
            assert decision == {name: row[name] for name in decision}
        start = stop


@pytest.mark.parametrize("without", [[], ["id"], ["time"], ["id", "time"]])
def test_row_order_never_matters(store, without):
    frame = claims(drop=0.2).with_columns(pl.col("time").dt.truncate("7m")).drop(without)
    past, live = frame.head(PAST), frame.slice(PAST)
    first, second = (
        store.drift(live.sample(fraction=1, shuffle=True, seed=seed), reference=past).to_dict()
        for seed in (1, 2)
    )
    assert first == second
    assert first["rows"][0]["alarm"] == "overconfidence"


def test_without_times_there_is_no_when_and_no_timeline(store):
    store.ingest(claims(drop=0.3).drop("time"), run="live")
    result = store.drift("live", reference="live")
    assert result.frame.select("first_alarm_at", "first_alarm_claim", "n").row(0) == (
        None,
        None,
        1800,
    )
    assert "has no times" in " ".join(result.assumptions)
    assert "--max-age is not checked" in " ".join(result.assumptions)
    for flags in ({"timeline": True}, {"reference_until": UNTIL}):
        with pytest.raises(selpred.UsageError, match="needs times"):
            store.drift("live", **flags)


def test_the_gates_apply_in_order_and_hold_on_their_boundaries(store):
    frame = claims(size=100).with_columns(
        version=pl.when(pl.col("id") == "math399").then(pl.lit("v2")).otherwise("version")
    )
    store.ingest(frame, run="live")

    def digest(claims_in_reference, **flags):
        until = START + timedelta(minutes=claims_in_reference - 1)
        return store.drift("live", reference_until=until, **flags).frame["manifest_digest"].item()

    withdrawals = [sha256(f"{why}:overall") for why in ("REGIME", "STALE", "FEW_SAMPLES")]
    assert digest(29, max_age="1s", regime="version") == withdrawals[0]
    assert digest(29, max_age="22259s") == withdrawals[1]
    assert digest(29, max_age="371m") == withdrawals[2]
    assert digest(371) == withdrawals[2]
    assert digest(370) not in withdrawals
    assert digest(30) not in withdrawals
    assert digest(29, require_live_tracking=False) not in withdrawals


def test_a_new_reference_resets_the_alarm(store):
    before = claims(size=500, drop=0.4)
    after = claims(size=1500, seed=1).slice(800)
    store.ingest(pl.concat([before, after]), run="live")
    old = store.drift("live", reference=before.head(PAST))
    new = store.drift("live", reference=after.head(100))
    assert old.frame.select("alarm", "verdict").row(0) == ("overconfidence", "CALIBRATION_DRIFTED")
    assert new.frame.select("alarm", "verdict").row(0) == (None, "CALIBRATION_HOLDS")
    assert new.counts["claims"]["before_reference"] == 800


def test_copies_within_a_group_add_no_evidence(store):
    frame = claims(drop=0.2).with_columns(group="id")
    copies = pl.concat([frame.with_columns(repeat=number) for number in range(4)])
    one, four = (store.drift(f, reference_until=UNTIL).frame for f in (frame, copies))
    assert one["first_alarm_at"].item() == four["first_alarm_at"].item() is not None


def test_a_gap_that_too_few_steps_hide_is_pointed_out(store):
    frame = claims(drop=0.3).with_columns(pl.col("time").dt.truncate("5h"))
    result = store.drift(frame, reference_until=UNTIL)
    assert "--rule threshold" in result.frame["note"].item()
    assert "beyond the tolerance" in result.conclusions[-1]


def test_the_timeline_has_each_window_with_its_alarm(store):
    frame = claims(drop=0.3, after=1000)
    store.ingest(frame, run="live")
    verdict = store.drift("live", reference_until=UNTIL).frame.row(0, named=True)
    result = store.drift("live", reference_until=UNTIL, window=250, timeline=True)
    windows = result.frame
    assert windows["n"].to_list() == [50, *[250] * 7]
    assert windows["period"].to_list() == ["reference"] * 2 + ["live"] * 6
    assert windows["alarm"].to_list() == [None] * 6 + ["overconfidence"] * 2
    fired = windows.row(6, named=True)
    assert (fired["fired"], fired["fired_at"]) == (["overconfidence"], [verdict["first_alarm_at"]])
    assert fired["log_e_overconfidence"] > result.provenance["parameters"]["log_e_threshold"]
    rows = frame.filter(pl.col("time").is_between(fired["window_start"], fired["window_end"]))
    evaluated = store.evaluate(rows, metric=["accuracy", "auroc"], resamples=1)
    assert fired["auroc"] == pytest.approx(estimates(evaluated)["auroc"])
    accuracy = evaluated.frame.select("estimate", "ci_low", "ci_high").row(0)
    assert (fired["live_accuracy"], fired["ci_low"], fired["ci_high"]) == pytest.approx(accuracy)
    assert fired["stated_ci_low"] < rows["confidence"].mean() < fired["stated_ci_high"]


def test_a_window_may_be_a_duration_or_a_tag(store):
    store.ingest(claims().with_columns(day=pl.col("time").dt.day()), run="live")

    def sizes(**flags):
        return store.drift("live", reference_until=UNTIL, **flags).frame["n"].to_list()

    assert sizes(window="2h") == [120]
    assert sizes(window="12h", timeline=True) == [720, 720, 360]
    assert sizes(window="day") == [360]
    assert sizes(window="day", timeline=True, rule="threshold") == [1440, 360]
    assert sizes(window="1h", as_of="2024-01-09") == [0]


def test_times_without_a_zone_are_utc(store):
    store.ingest(claims(size=100), run="live")
    plain, zoned = (
        store.drift("live", reference_until=time).to_dict()
        for time in ("2024-01-01 02:00", "2024-01-01T04:00+02:00")
    )
    assert plain == zoned
    assert plain["rows"][0]["n_reference"] == 121


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"confidence": pl.col("confidence") * 5}, {}, "is not a probability"),
        ({"time": pl.when(pl.col("id") != "math7").then("time")}, {}, "no time on 1 claim"),
        ({"loss": "confidence"}, {"drop": "correct"}, "which answers are correct"),
        ({}, {"reference_until": None}, "needs one reference"),
        ({}, {"reference_until": "2020-01-01"}, "no reference claim"),
        ({}, {"reference_until": "2030-01-01"}, "no live claim"),
        ({}, {"as_of": "2020-01-01"}, "no live claim"),
        ({}, {"as_of": "soon"}, "not a time"),
        ({}, {"max_age": "30"}, "not a duration"),
        ({}, {"window": "0"}, "out of range"),
        ({}, {"window": "week"}, "no tag"),
        ({}, {"tolerance": float("nan")}, "tolerance"),
    ],
)
def test_bad_input_is_refused(store, change, flags, message):
    with pytest.raises(selpred.SelpredError, match=message):
        store.drift(claims(size=5).with_columns(**change), **{"reference_until": UNTIL, **flags})


def test_the_command_gates_and_prints_receipts_that_verify(cli, store, mixed):
    store.ingest(mixed.with_columns(split=pl.lit("test")), run="live")
    command = ("drift", "live", "--reference-until", UNTIL, "--by", "topic", "--check")
    outcome = cli(*command, "--format", "json", code=3)
    assert "check failed: topic=over is CALIBRATION_DRIFTED. ADJUST:" in outcome.stderr
    for row in printed(outcome)["rows"]:
        receipts = [value for value in row.values() if isinstance(value, dict)]
        assert len(receipts) == 4
        for receipt in receipts:
            assert receipt.pop("digest") == sha256(json.dumps(receipt, sort_keys=True))
    assert "check passed" in cli(*command, "--where", "topic = 'sound'").stderr
    for flags in ([], ["--timeline"]):
        for name in ("out.csv", "out.parquet", "out.md"):
            assert "loose" in cli(*command, *flags, "-o", name, "--save", code=3).stdout
    assert store.sql("SELECT DISTINCT verb FROM reads").frame["verb"].to_list() == ["drift"]


def test_the_timeline_of_nba_forecasts_shows_each_season(cli, shared):
    outcome = cli(
        *("drift", shared / "data/538-checking-our-work/nba_games.csv"),
        *("--map", "probability=prob1", "--map", "truth=prob1_outcome", "--map", "time=date"),
        *("--reference-until", "2016-07-01", "--window", "season", "--timeline"),
        *("--format", "json"),
    )
    rows = printed(outcome)["rows"]
    seasons = {
        row["window"]: (round(row["stated_confidence"], 3), round(row["live_accuracy"], 3))
        for row in rows
    }
    assert (seasons["2016"], seasons["2019"]) == ((0.709, 0.698), (0.708, 0.657))
    assert sum(row["n"] for row in rows) == 8886


@pytest.mark.parametrize("timeline", [False, True])
def test_the_table_for_a_document_has_every_row_and_no_receipt(store, mixed, timeline):
    result = store.drift(mixed, reference_until=UNTIL, by="topic", timeline=timeline)
    columns = layouts.flat(result).columns
    assert {len(column.cells) for column in columns} == {result.frame.height}
    assert not any("digest" in cell for column in columns for cell in column.cells)


@pytest.mark.parametrize("layout", ["in turn", "begun at once", "a time each, and no group"])
def test_episodes_that_end_at_their_first_error_are_no_drift(store, cases, layout):
    frame = pl.read_csv(cases / "stop_at_first_error.csv.gz", try_parse_dates=True)
    until = datetime(2026, 1, 1, 8, 19)
    is_live = pl.col("time").min().over("group") > until
    if layout == "begun at once":
        turn = pl.int_range(pl.len()).over("group") * 1000 + pl.col("group")
        frame = frame.with_columns(
            time=pl.when(is_live).then(until + pl.duration(seconds=turn)).otherwise("time")
        )
    elif layout != "in turn":
        frame = frame.with_columns(pl.col("time").min().over("group")).drop("group")
    assert store.drift(frame, reference_until=until).frame["verdict"][0] == "CALIBRATION_HOLDS"
    sure = frame.with_columns(
        confidence=pl.when(pl.col("id") > 500).then(1).otherwise("confidence")
    )
    assert store.drift(sure, reference_until=until).frame["alarm"][0] is not None
