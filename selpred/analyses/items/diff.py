"""`diff`: the items on which two runs differ, and how."""

from __future__ import annotations

import shlex

import polars as pl

from selpred.analyses.analysis import Analysis, NoOptions, Request
from selpred.analyses.items import view
from selpred.analyses.items.outcomes import (
    BY_ITEM,
    ROW,
    SIGNAL,
    SURENESS,
    Extra,
    Outcomes,
    by_kind,
    free_name,
)
from selpred.display import Footnotes, Table
from selpred.errors import SelpredError, UsageError, counted, listing, quoted
from selpred.inference.builder import ResultBuilder
from selpred.notes import Note
from selpred.result import Findings, View
from selpred.samples import pairing
from selpred.samples.pairing import BASELINE, CANDIDATE

# What each change means, in the order of the rows.
CHANGES = {
    "broke": "the loss rose",
    "failed": "only the candidate failed",
    "refused": "the candidate abstained where the baseline answered",
    "fixed": "the loss fell",
    "answered": "the candidate answered where the baseline abstained or failed",
    "other": "another prediction, status or truth",
}
_KEY = ["item", "repeat"]
_SIDES = {BASELINE: "baseline_", CANDIDATE: "candidate_"}
_PAIRED = ("prediction", "status", "correct", "loss")
_FIELDS = ("prediction", "prediction_value", "abstained", *pairing.FIELDS)


def diff(request: Request[NoOptions]) -> Findings:
    reader, builder = request.reader, ResultBuilder()
    arms = [arm for match in request.matches for arm in match]
    if len(arms) != 2:
        raise UsageError(
            f"diff takes two runs, and has {len(arms):,}: {listing(arms)}.",
            "Name the baseline, then the candidate.",
        )
    sides = [Outcomes.read(reader, arm, request.selection, _FIELDS, ranked=True) for arm in arms]
    for side in sides:
        builder.read(side.sample)
        builder.used(side.population)
    both = _paired(*sides)
    change = pl.col("change").cast(pl.Enum(list(CHANGES)))
    rise = (pl.col(CANDIDATE + "loss") - pl.col(BASELINE + "loss")).abs()
    rows = (
        both.with_columns(change=_change(), truths_differ=pairing.TRUTHS_DIFFER)
        .drop_nulls("change")
        .sort(change, -rise, -pl.col(CANDIDATE + SURENESS), *BY_ITEM, nulls_last=True)
    )
    frame = rows.select(
        *_KEY,
        "change",
        *(pl.col(side + f).alias(name + f) for f in _PAIRED for side, name in _SIDES.items()),
        truth=pl.coalesce(BASELINE + "truth", CANDIDATE + "truth"),
        truths_differ="truths_differ",
        candidate_truth=CANDIDATE + "truth",
        group_id=BASELINE + "group_id",
        split=BASELINE + "split",
    )
    extras = [side.extras(reader, rows[key + ROW]) for side, key in zip(sides, _SIDES, strict=True)]
    frame, headings = _with_extras(frame, *extras)
    for side, own, name in zip(sides, extras, _SIDES.values(), strict=True):
        if side.signal:
            builder.attach("shown", [{"column": headings[name, next(iter(own))]}])
    counts = {
        "pairs": both.height,
        **{name: int((frame["change"] == name).sum()) for name in CHANGES},
        "baseline_only": sides[0].frame.height - both.height,
        "candidate_only": sides[1].frame.height - both.height,
        "truths_differ": int(frame["truths_differ"].sum()),
    }
    builder.notes += _notes(sides, counts)
    found = ", ".join(f"{counts[name]:,} {name}" for name in CHANGES if counts[name])
    return builder.findings(
        "diff",
        frame,
        request.parameters(request.selection) | {"runs": list(map(str, arms))},
        counts=counts,
        conclusions=[
            f"{quoted(arms[1].run)} differs from {quoted(arms[0].run)} on {frame.height:,} of "
            f"{counted(both.height, 'pair')}{found and ': '}{found}."
        ],
    )


def _paired(baseline: Outcomes, candidate: Outcomes) -> pl.DataFrame:
    pairing.check_comparable(baseline.sample, candidate.sample)
    left, right = (
        side.frame.select(*_KEY, pl.exclude(_KEY).name.prefix(prefix))
        for side, prefix in zip((baseline, candidate), _SIDES, strict=True)
    )
    both = left.join(right, on=_KEY)
    if both.is_empty():
        raise SelpredError(
            f"{quoted(baseline.sample.run.name)} and {quoted(candidate.sample.run.name)} share "
            "no row.",
            "Items pair by their id, as text, and their repeat. A --where applies to each run.",
        )
    pairing.check_questions(baseline.sample, candidate.sample, both)
    return both


def _change() -> pl.Expr:
    """Null where the pair is alike. A late truth is not needed to see a refusal or a failure."""

    def sides(field: str) -> tuple[pl.Expr, pl.Expr]:
        return pl.col(BASELINE + field), pl.col(CANDIDATE + field)

    status, abstained, loss = sides("status"), sides("abstained"), sides("loss")
    failed = [side == "error" for side in status]
    gave = [~(fell | kept.fill_null(False)) for fell, kept in zip(failed, abstained, strict=True)]
    # Sums of the same terms in another order differ in their last bits.
    noise = 1e-12 * pl.max_horizontal(loss[0].abs(), loss[1].abs())
    texts, numbers = sides("prediction"), sides("prediction_value")
    says_else = (texts[0] != texts[1]) & (numbers[0] != numbers[1]).fill_null(True)
    cases = [
        (failed[1] & ~failed[0], "failed"),
        (gave[0] & ~gave[1], "refused"),
        (gave[1] & ~gave[0], "answered"),
        (pairing.TRUTHS_DIFFER, "other"),
        (loss[1] - loss[0] > noise, "broke"),
        (loss[0] - loss[1] > noise, "fixed"),
        (says_else | (status[0] != status[1]), "other"),
    ]
    return pl.coalesce(pl.when(test).then(pl.lit(name)) for test, name in cases)


def _with_extras(
    frame: pl.DataFrame, baseline: dict[Extra, pl.Series], candidate: dict[Extra, pl.Series]
) -> tuple[pl.DataFrame, dict[tuple[str, Extra], str]]:
    """Each run's signals, and one column for a tag or a text unless the runs disagree on it."""
    columns, headings = frame.to_dict(), {}
    for extra in by_kind([*baseline, *candidate]):
        kind, name = extra
        sides = zip(_SIDES.values(), (baseline, candidate), strict=True)
        own = {prefix: side[extra] for prefix, side in sides if extra in side}
        first, last = (baseline | candidate)[extra], (candidate | baseline)[extra]
        if kind != SIGNAL and not (first != last).any():
            own = {"": first.fill_null(last)}
        for prefix, values in own.items():
            heading = headings[prefix, extra] = free_name(prefix + name, kind, columns)
            columns[heading] = values
    return pl.DataFrame(columns), headings


def _notes(sides: list[Outcomes], counts: dict[str, int]) -> list[str]:
    notes: list[str] = []
    runs = [side.sample.run for side in sides]
    if differing := counts["truths_differ"]:
        text = (
            f"The runs disagree on the truth of {counted(differing, 'row')}, marked truths_differ "
            "and never counted as broke or fixed."
        )
        if sides[0].sample.answers is None:
            text += (
                " To give both one truth: selpred ingest FILE --kind truth --dataset "
                f"{shlex.quote(runs[0].dataset)}"
            )
        notes.append(Note("truths_differ", text))
    alone = zip((counts["baseline_only"], counts["candidate_only"]), runs, strict=True)
    if left_out := [f"{n:,} only in {quoted(run.name)}" for n, run in alone if n]:
        is_filtered = any(side.sample.filtered_out for side in sides)
        why = ", after each run was filtered" if is_filtered else ""
        notes.append(f"Rows with no pair are not listed: {' and '.join(left_out)}{why}.")
    if counts["broke"] or counts["fixed"]:
        notes.append("Items also change by chance. `selpred compare` says whether a run is better.")
    return notes


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    columns = findings.frame.columns
    signals = [row["column"] for row in findings._details.get("shown", ())]
    further = view.by_need(findings.frame[:, columns.index("split") + 1 :].drop(signals))
    tables = []
    for rows in findings.frame.partition_by("change", maintain_order=True):
        change = rows["change"][0]
        losses = pl.concat([rows["baseline_loss"], rows["candidate_loss"]]).drop_nulls()
        is_plain = change in ("broke", "fixed") and losses.is_in([0.0, 1.0]).all()
        has_answers = rows["baseline_prediction"].count() + rows["candidate_prediction"].count()
        fields = ["prediction"] if is_plain and has_answers else ["prediction", "loss"]
        if change == "other" and (rows["baseline_status"] != rows["candidate_status"]).any():
            fields.append("status")
        needed = [name + field for field in fields for name in _SIDES.values()]
        needed += ["truth", "candidate_truth"] if rows["truths_differ"].any() else ["truth"]
        title = f"{change} ({CHANGES[change]})"
        spare = [*signals[:-1], *further, *signals[-1:]]
        tables.append(view.table(rows, title, needed, spare, view.SCREEN_ROWS))
    return tables


ANALYSIS = Analysis(NoOptions, diff, View(_tables))
