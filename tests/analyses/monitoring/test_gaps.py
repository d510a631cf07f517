from pathlib import Path

import polars as pl
import pytest
from samples import answers, printed
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import selpred
from selpred.analyses.gaps.rules import Rules, Targets
from selpred.render import layouts

WORK, CASES = "needs-detector-work", "needs-cases"
SOUND = {
    "support": 5,
    "match_kind": "mask",
    "target": 0.85,
    "wilson_upper": 0.9,
    "baseline_delta": 0.0,
    "stress_drop": 0.0,
    "top_wrong": None,
    "baseline_p_adjusted": None,
    "stress_p_adjusted": None,
}
FAILING = {"wilson_upper": 0.1, "baseline_delta": -0.9, "stress_drop": 0.9}


@pytest.mark.parametrize(
    ("row", "margin", "bucket"),
    [
        ({}, 0, "ok"),
        ({"support": 4}, 0, CASES),
        ({"support": 4, "target": None, **FAILING}, 0, CASES),
        ({"target": None, **FAILING}, 0, "excluded"),
        ({"target": None, "match_kind": None, **FAILING}, 0, WORK),
        ({"wilson_upper": 0.85}, 0, "ok"),
        ({"wilson_upper": 0.8499}, 0, WORK),
        ({"baseline_delta": -0.001}, 0, WORK),
        ({"baseline_delta": 0.7 - 0.8}, 0.1, "ok"),
        ({"baseline_delta": -0.1001}, 0.1, WORK),
        ({"stress_drop": 0.35 - 0.1}, 0, WORK),
        ({"stress_drop": 0.2499}, 0, "ok"),
        (dict.fromkeys(FAILING), 0, "ok"),
    ],
)
def test_the_first_rule_that_matches_gives_the_bucket(row, margin, bucket):
    judged = Rules(Targets.parse(None), 5, margin, 0.25, absent=True).judged(SOUND | row)
    assert judged["bucket"] == bucket
    assert (judged["remedy"] is not None) == (bucket in (WORK, CASES))


# Synthetic variants: the kind, then each case's grade in the run and in the baseline.
VARIANTS = {
    "good": ("genome", "T" * 20, "T" * 20),
    "weak": ("lexicon", "T" * 10 + "F" * 10, "T" * 10 + "F" * 10),
    "loser": ("mask", "T" * 18 + "FF", "T" * 20),
    "brittle": ("mask+lexicon", "T" * 8, "T" * 8),
    "thin": ("genome", "FF", "TT"),
    "gated": ("shape", "F" * 6, "T" * 6),
    "partly": ("mask", "TTTFNN", "TTTFNN"),
}
WORDS = {"T": "TRUE", "F": "FALSE", "N": "NA"}


def write(name, header, rows):
    lines = [f'"{number}",{",".join(map(str, row))}' for number, row in enumerate(rows, start=1)]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join([f'"",{header}', *lines, ""]))


@pytest.fixture
def formex():
    """Results, a baseline, a stress grid and an ontology, as R writes them."""
    header = "case_id,gold_semantic_type,gold_variant_id,pred_semantic_type,type_correct"
    for side, name in ((1, "new/results.csv"), (2, "old/results.csv")):
        rows = []
        for variant, grades in VARIANTS.items():
            for case, grade in enumerate(grades[side]):
                wrong = ("zip", "NA", "NA", "ein", "NA")[case % 5]
                prediction, outcome = (variant, "hit") if grade == "T" else (wrong, "misroute")
                headline = {"T": 1, "F": 0.5, "N": "NA"}[grade]
                row = (f"{variant}{case}", variant, variant, prediction, WORDS[grade])
                rows.append((*row, headline, outcome, 0.9 if case else "NA"))
        write(name, f"{header},headline,outcome,confidence", rows)
    grid = []
    for variant in ("good", "brittle"):
        for case in range(8):
            key = (f"{variant}{case}", variant)
            grid.append((*key, "(clean)", "clean", 1, "TRUE", "TRUE"))
            grid += [(*key, "length", level, 1, "FALSE", "TRUE") for level in (5, 10, 20)]
            for level, rep in (("low", 1), ("low", 2), (0.4, 1), (0.4, 2)):
                fails = variant == "brittle" and (level, rep) == (0.4, 2)
                grid.append((*key, "contamination", level, rep, "TRUE", WORDS["TF"[fails]]))
    write("grid.csv", "case_id,gold_variant_id,dimension,level,rep,applicable,type_correct", grid)
    entries = [(variant, kind, "") for variant, (kind, _, _) in VARIANTS.items()]
    entries += [("unseen", "mask", "NA"), ("retired", "mask", "v6"), ("good", "none", "v5")]
    write("ontology.csv", "variant_id,match_kind,version_deprecated", entries)
    return {"baseline": "old/results.csv", "stress": "grid.csv", "ontology": "ontology.csv"}


def by_cohort(result):
    return {row["cohort_value"]: row for row in result.frame.to_dicts()}


def test_the_tables_of_formex_are_read_as_they_are(store, formex):
    result = store.gaps("new/results.csv", ci="percentile", **formex)
    assert result.frame.columns[:14] == [
        *("cohort_key", "cohort_value", "match_kind", "support", "acc_type", "acc_headline"),
        *("target", "wilson_upper", "baseline_acc", "baseline_delta", "stress_drop", "top_wrong"),
        *("bucket", "reason"),
    ]
    assert result.frame.select(
        "cohort_value", "bucket", "support", "acc_type", "target"
    ).rows() == [
        ("weak", WORK, 20, 0.5, 0.95),
        ("loser", WORK, 20, 0.9, 0.85),
        ("brittle", WORK, 8, 1.0, 0.95),
        ("thin", CASES, 2, 0.0, 0.95),
        ("unseen", CASES, 0, None, 0.85),
        ("gated", "excluded", 6, 0.0, None),
        ("partly", "ok", 6, 0.75, 0.85),
        ("good", "ok", 20, 1.0, 0.95),
    ]
    rows = by_cohort(result)
    weak, loser, brittle = rows["weak"], rows["loser"], rows["brittle"]
    assert (weak["top_wrong"], weak["acc_headline"], weak["stress_drop"]) == ("ein", 0.75, None)
    bounds = proportion_confint(10, 20, method="wilson")
    assert (weak["wilson_lower"], weak["wilson_upper"]) == pytest.approx(bounds)
    assert (loser["baseline_acc"], loser["baseline_delta"]) == pytest.approx((1, -0.1))
    assert (brittle["stress_drop"], rows["good"]["stress_drop"]) == (0.25, 0)
    assert brittle["stress_p"] == 2 / 2**8
    assert rows["partly"]["acc_headline"] == 0.875
    reasons = [row["reason"].split()[0] for row in (weak, loser, brittle)]
    assert reasons == ["wilson_upper", "baseline_delta", "stress_drop"]
    assert len(result.counts["runs"]) == 3
    assert layouts.flat(result).columns[-1].cells[3] == "add at least 3 cases"
    assert "answered and scored in gold_variant_id=partly." in " ".join(result.assumptions)


def test_baseline_p_values_are_mcnemars_adjusted_over_cohorts(store, formex):
    frame = store.gaps("new/results.csv", baseline=formex["baseline"]).frame
    lost = {"loser": 2, "thin": 2, "gated": 6}
    raw = [mcnemar([[0, lost.get(name, 0)], [0, 0]]).pvalue for name in frame["cohort_value"]]
    assert frame["baseline_p"].to_list() == pytest.approx(raw)
    adjusted = multipletests(raw, method="fdr_bh")[1]
    assert frame["baseline_p_adjusted"].to_list() == pytest.approx(adjusted)


def test_a_grid_whose_clean_rows_have_no_level_is_read_too(store, formex):
    expected = store.gaps("new/results.csv", stress="grid.csv").frame
    Path("grid.csv").write_text(
        Path("grid.csv").read_text().replace("(clean),clean,1", "(clean),,")
    )
    assert store.gaps("new/results.csv", stress="grid.csv").frame.equals(expected)


def test_stored_runs_and_tables_give_the_same_rows_as_files(store, formex):
    expected = store.gaps("new/results.csv", **formex).frame.drop("run")
    tables = {role: pl.read_csv(name, null_values="NA") for role, name in formex.items()}
    results = pl.read_csv("new/results.csv", null_values="NA")
    assert store.gaps(results, **tables).frame.drop("run").equals(expected)
    graded = {"correct": "type_correct", "headline": "headline"}
    store.ingest("new/results.csv", run="new", map=graded)
    store.ingest("old/results.csv", run="old", map=graded)
    key = {"correct": "type_correct", "item": "case_id,dimension,level,rep"}
    store.ingest("grid.csv", map=key)
    stored = store.gaps("new", baseline="old", stress="grid", ontology="ontology.csv")
    assert stored.frame.drop("run").equals(expected)
    assert store.gaps("new", **formex).frame.drop("run").equals(expected)


def test_flags_override_the_ontology(store, formex):
    def targets(**flags):
        rows = by_cohort(store.gaps("new/results.csv", **{"ontology": "ontology.csv", **flags}))
        return {name: row["target"] for name, row in rows.items()}

    assert set(targets(target=0.5).values()) == {0.5}
    by_kind = targets(target=["shape=0.2", "mask=none"], absent=False)
    assert (by_kind["gated"], by_kind["loser"], by_kind["good"]) == (0.2, None, 0.95)
    assert "unseen" not in by_kind
    own = pl.DataFrame({"cohort": ["good", "weak"], "kind": "mask", "target": [0.6, None]})
    found = targets(ontology=own)
    assert (found["good"], found["weak"], found["thin"]) == (0.6, 0.85, None)


def test_a_filter_on_the_run_cuts_the_baseline_and_the_grid_to_its_cases(store, formex):
    result = store.gaps("new/results.csv", where="item IN ('weak0', 'weak1', 'brittle0')", **formex)
    rows = by_cohort(result)
    assert (rows["weak"]["baseline_acc"], rows["brittle"]["stress_drop"]) == (1, 0.25)
    assert rows["good"]["stress_drop"] is None


def test_any_run_can_be_the_stressed_one(store):
    clean = pl.DataFrame({"id": range(10), "topic": "law", "correct": True})
    result = store.gaps(clean, by="topic", stress=clean.select("id", correct=pl.col("id") < 4))
    row = result.frame.row(0, named=True)
    assert (row["stress_drop"], row["stress_p"], row["bucket"]) == (0.6, 2 / 2**6, WORK)


def test_copying_rows_within_a_group_does_not_narrow_the_bounds(store):
    frame = answers(groups=90, per_group=1)
    copies = pl.concat([frame.with_columns(repeat=number) for number in range(5)])
    one, five = (store.gaps(f, by="topic").frame for f in (frame, copies))
    # Grouped rows take t on 29 degrees of freedom in place of z, which widens them a little.
    assert (one["wilson_lower"] - five["wilson_lower"]).is_between(0, 0.012).all()
    assert (five["wilson_upper"] - one["wilson_upper"]).is_between(0, 0.012).all()


def test_row_order_never_matters(store):
    runs = [answers(seed, abstain=0.1) for seed in range(3)]

    def result(seed):
        run, baseline, stress = (f.sample(fraction=1, shuffle=True, seed=seed) for f in runs)
        return store.gaps(run, by=["topic", "truth"], baseline=baseline, stress=stress).to_dict()

    assert result(1) == result(2)


def test_untagged_rows_are_a_cohort(store):
    frame = pl.DataFrame({"topic": ["b", None, "a", None], "correct": [1, 0, 0, 0]})
    rows = store.gaps(frame, by="topic").frame.select("cohort_value", "n", "wilson_lower").rows()
    assert rows == [("a", 1, 0), (None, 2, 0), ("b", 1, pytest.approx(0.2065, abs=1e-4))]


def test_the_command_fails_its_check_and_names_the_remedy(cli, formex):
    command = ("gaps", "new/results.csv", "--check")
    failed = cli(*command, "--ontology", "ontology.csv", "--no-absent", code=3)
    assert "check failed: needs-detector-work: gold_variant_id=weak" in failed.stderr
    assert "Remedy: fix its wrong answers" in failed.stderr
    assert "unseen" not in failed.stdout
    assert "check passed" in cli(*command, "--target", "0.3").stderr
    assert "no cohort could be tested" in cli(*command, code=3).stderr
    cli("gaps", "new/results.csv", "--stress", "grid.csv", "-o", "grid.csv", code=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"by": None}, "needs the tag"),
        ({"target": 95}, "not an accuracy"),
        ({"target": "mask=0.5"}, "--ontology"),
        ({"baseline_margin": -1}, "not from 0 to 1"),
        ({"ontology": pl.DataFrame({"name": ["a"]})}, "names no cohorts"),
        ({"ontology": pl.DataFrame({"cohort": ["a"], "target": ["high"]})}, "not an accuracy"),
        ({"ontology": pl.DataFrame({"cohort": "a", "kind": ["x", "y"]})}, "two different"),
        ({"baseline": pl.DataFrame({"id": ["other"], "correct": [1]})}, "has no tag"),
    ],
)
def test_bad_input_is_refused(store, flags, message):
    with pytest.raises(selpred.SelpredError, match=message):
        store.gaps(answers(), **{"by": "topic", **flags})


def test_cats_are_the_worst_class_of_a_cifar_model(cli, shared):
    path = shared / "data/reliability-diagrams/probs_resnet110_c10_logits.csv"
    rows = printed(cli("gaps", path, "--by", "truth", "--target", 0.9, "--format", "json"))["rows"]
    cats = pl.read_csv(path).filter(true_label=3)
    assert len(rows) == 10
    assert (rows[0]["cohort_value"], rows[0]["top_wrong"], rows[0]["bucket"]) == ("3", "5", WORK)
    assert rows[0]["acc_type"] == (cats["pred_label"] == 3).mean()
