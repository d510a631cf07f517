"""Scoring a stored run's outcomes again, with the truths and grades that a file gives them."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field

import polars as pl

from selpred.errors import InputError, counted, quoted
from selpred.ingest import fields
from selpred.ingest.formats.table import SourceTable
from selpred.ingest.load.truth_files import as_outcomes
from selpred.ingest.options import IngestOptions
from selpred.model import FORECAST_LOSSES, QUANTILE_LOSS, Run
from selpred.notes import Note
from selpred.store import resources
from selpred.store.connection import Connection
from selpred.store.records import truths

# Stored numbers are written with a point.
_AS_STORED = IngestOptions(decimal=".")
_IS_OPEN = pl.col("status").is_in(["answered", "unscored"])


@dataclass
class Rescored:
    # The rows that change, as `truths.change` takes them, with the columns that they had as old_*.
    changes: pl.DataFrame
    # The run's loss, if these are its first scores.
    loss: str | None = None
    notes: list[str] = field(default_factory=list)


class Rescoring:
    """One run, and one file."""

    def __init__(self, connection: Connection, run: Run, table: SourceTable) -> None:
        self._connection, self._run, self._table = connection, run, table
        self._first_scores = truths.is_unscored(connection, run)
        self._loss, self._notes = run.default_loss, list[str]()

    def of(self, rows: pl.DataFrame) -> Rescored:
        """`rows` has stored outcomes, and what the file gives each as given_*."""
        rows = rows.with_columns(pl.col(truths.SCORES).name.prefix("old_"))
        if self._run.default_loss in FORECAST_LOSSES:
            rows = self._forecasts(rows)
        else:
            stated = rows["given_loss"].is_not_null() & (self._loss == "loss")
            stated |= rows["given_status"].is_not_null()
            rows = self._with_grades(self._with_truths(rows.with_columns(stated=stated)))
        same = pl.all_horizontal(pl.col(n).eq_missing(pl.col(f"old_{n}")) for n in truths.SCORES)
        changes = rows.filter(~same).with_columns(source=pl.lit(self._table.name))
        loss = self._loss if self._loss != self._run.default_loss else None
        return Rescored(changes.drop("given_truth"), loss, self._notes)

    def _refuse(self, rows: pl.DataFrame, fault: str, remedy: str) -> None:
        for item, place in rows.sort("place").select("item", "place").head(1).rows():
            raise InputError(
                f"{self._table.where(place)}: item {quoted(item)} of the run "
                f"{quoted(self._run.name)} {fault}.",
                remedy,
            )

    def _with_truths(self, rows: pl.DataFrame) -> pl.DataFrame:
        rest = rows.filter(pl.col("given_truth").is_null())
        rows = rows.filter(pl.col("given_truth").is_not_null())
        if rows.is_empty():
            return rest
        read = self._compared(rows["prediction"], _as_events(rows), rows["place"], noted=True)
        same_number = (pl.col("new_truth_value") == pl.col("truth_value")).fill_null(False)
        rows = rows.hstack(read.select(pl.all().name.prefix("new_")))
        kept = pl.col("new_truth").eq_missing(pl.col("truth")) | same_number & (
            pl.col("truth_value").abs() < 2**53
        )
        rest = pl.concat([rest, rows.filter(kept).select(rest.columns)])
        rows = rows.filter(~kept)
        if self._loss in ("abs", "abs_norm"):
            self._refuse(
                rows.filter(pl.col("new_truth_value").is_null()),
                "is scored by its distance from the truth, and this truth is not a number",
                "Fix the cell, or leave it empty.",
            )
        graded = (pl.col("status") == "answered") & ~pl.col("stated")
        self._check_regradable(rows.filter(graded & pl.col("truth").is_not_null()))
        # A grade that came without a truth is a grader's, which may know more than equality does.
        keeps = graded & pl.col("truth").is_null() & pl.col("correct").is_not_null()
        if disputed := rows.filter(keeps & (pl.col("new_correct") != pl.col("correct"))).height:
            self._notes.append(
                f"{quoted(self._run.name)} keeps the grades that it came with, though on "
                f"{counted(disputed, 'row')} comparing the prediction with the truth gives "
                "another. A correct column changes them."
            )
        scorable = _IS_OPEN & pl.col("new_correct").is_not_null() & ~keeps
        if self._loss == "loss":
            scorable &= pl.col("status") == "answered"
        if waiting := rows.filter(~scorable, ~pl.col("stated"), status="unscored").height:
            needs = "loss" if self._loss == "loss" else "correct"
            self._notes.append(
                f"In {quoted(self._run.name)}, a truth alone gives no score to "
                f"{counted(waiting, 'row')}. Add a {needs} column."
            )
        rows = rows.with_columns(
            truth="new_truth",
            truth_value="new_truth_value",
            correct=pl.when(scorable).then("new_correct").otherwise("correct"),
            status=pl.when(scorable).then(pl.lit("answered")).otherwise("status"),
        )
        return pl.concat([rest, rows.select(rest.columns)])

    def _compared(
        self, prediction: pl.Series, truth: pl.Series, place: pl.Series, *, noted: bool = False
    ) -> pl.DataFrame:
        """truth, truth_value and correct."""
        frame = pl.DataFrame({"prediction": prediction, "truth": truth, "place": place})
        read, info = as_outcomes(self._table, frame, _AS_STORED)
        if noted:
            self._notes += [note for note in info.notes if isinstance(note, Note)]
            self._loss = info.default_loss if self._first_scores else self._loss
        return read.select("truth", "truth_value", "correct")

    def _check_regradable(self, rows: pl.DataFrame) -> None:
        """Refuse to correct a truth where comparing it with the prediction is not how to score."""
        if rows.is_empty():
            return
        alone = f"column, and give it to this run alone with --run {shlex.quote(self._run.name)}."
        if self._loss == "loss":
            self._refuse(rows, "has a loss that no truth decides", f"Add a loss {alone}")
        doubtful = rows.filter(~pl.col("new_correct").eq_missing(1.0))
        if doubtful.height and (rows["prediction"].has_nulls() or self._has_own_grader()):
            # Still, a prediction that is itself some item's truth is a plain label.
            sql = "SELECT DISTINCT truth FROM _selpred.outcomes WHERE run_id = ?"
            labels = self._connection.frame(sql, [self._run.run_id])["truth"]
            self._refuse(
                doubtful.filter(~pl.col("prediction").is_in(labels.implode()).fill_null(False)),
                "was not graded by comparing its prediction with its truth, so a new truth does "
                "not say whether it is right",
                f"Add a correct {alone}",
            )

    def _has_own_grader(self) -> bool:
        odd = self._connection.frame(resources.query("odd_grades"), [self._run.run_id])
        if odd.is_empty():
            return False
        read = self._compared(odd["prediction"], odd["truth"], odd["row_index"])
        return not read["correct"].equals(odd["correct"])

    def _with_grades(self, rows: pl.DataFrame) -> pl.DataFrame:
        grade, status = pl.col("given_status"), pl.col("status")
        sql = "SELECT count(prediction) = 0 FROM _selpred.outcomes WHERE run_id = ?"
        only_grades = rows["stated"].any() and self._connection.value(sql, [self._run.run_id])
        # Where a run has nothing but grades, an error may well be its grader's.
        has_answer = _IS_OPEN | pl.col("prediction").is_not_null()
        has_answer |= (status == "error") & pl.lit(only_grades)
        credited = pl.col("stated") & (grade.fill_null("answered") == "answered")
        if ignored := rows.filter(credited & ~has_answer).height:
            self._notes.append(
                f"In {quoted(self._run.name)}, the grades of {counted(ignored, 'row')} with no "
                "answer were left out: those stay abstained or failed."
            )
        credited &= has_answer
        loss = pl.coalesce("given_loss", "loss") if self._loss == "loss" else pl.col("loss")
        if self._loss != "zero_one":
            needs = "loss" if self._loss == "loss" else "truth"
            self._refuse(
                rows.filter(
                    credited & (loss if needs == "loss" else pl.col("truth_value")).is_null()
                ),
                f"is scored by the loss {quoted(self._loss)}, which a grade does not give",
                f"Add a {needs} column.",
            )
        withdrawn = (grade != "answered").fill_null(False)
        return rows.with_columns(
            status=pl.when(withdrawn)
            .then(grade)
            .when(credited)
            .then(pl.lit("answered"))
            .otherwise(status),
            correct=pl.when(~withdrawn).then(
                pl.coalesce(pl.when(credited).then("given_correct"), "correct")
            ),
            loss=pl.when(~withdrawn).then(pl.when(credited).then(loss).otherwise("loss")),
        )

    def _forecasts(self, rows: pl.DataFrame) -> pl.DataFrame:
        self._refuse(
            rows.filter(pl.col("given_truth").is_null()),
            "is a forecast, which takes no grade",
            "Give its outcome in a truth column.",
        )
        with self._connection.registered("_rows", rows.select("row_index").to_arrow()):
            stored = self._connection.frame(
                "SELECT row_index, mean, sd, n_draws, draws, quantile_levels, quantiles FROM "
                "_selpred.forecasts SEMI JOIN _rows USING (row_index) WHERE run_id = ?",
                [self._run.run_id],
            )
        rows = rows.join(stored, on="row_index").sort("row_index")
        frame = rows.select(
            "place", item="row_index", truth="given_truth", status=pl.when(~_IS_OPEN).then("status")
        )
        if self._loss == QUANTILE_LOSS:
            frame = frame.with_columns(
                quantile_level=rows["quantile_levels"], quantile=rows["quantiles"]
            )
            frame = frame.drop_nulls("quantile").explode("quantile_level", "quantile")
            rows = rows.drop_nulls("quantiles")
        else:
            frame = frame.hstack(
                rows.select(["draws"] if rows["n_draws"].count() else ["mean", "sd"])
            )
        read, _ = as_outcomes(self._table, frame, _AS_STORED)
        scores = [name for name in (*truths.SCORES, *truths.FORECAST_SCORES) if name in read]
        rows = rows.drop(stored.columns[1:]).with_columns(read.select(scores))
        return rows.with_columns(pl.col("status").cast(pl.String))


def _as_events(rows: pl.DataFrame) -> pl.Series:
    """The given truths; but yes and no as 1 and 0, where those are what the run predicts."""
    truth = rows["given_truth"]
    if truth.dtype != pl.String or not rows["prediction"].is_in(["0", "1"]).all():
        return truth
    digits = {word: f"{flag:.0f}" for word, flag in fields.FLAG_WORDS.items()}
    found = truth.str.to_lowercase().replace_strict(digits, default=None, return_dtype=pl.String)
    return found.fill_null(truth) if rows["prediction"].count() else truth
