"""The verbs of the ship decision: calibrate, threshold, cascade and apply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace as replaced
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names, paths_among
from selpred.model import DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions
    from selpred.policy import Policy

DEFAULT_DELTA = 0.1
DEFAULT_FOLDS = 5


class Decisions(StoreBase):
    def calibrate(
        self,
        name: str,
        source: object = None,
        /,
        *,
        feature: Names = None,
        method: Literal["logistic", "platt", "isotonic", "temperature"] = "logistic",
        target: Literal["correct", "near_correct", "loss"] = "correct",
        split: Names = None,
        share: float | None = None,
        folds: int = DEFAULT_FOLDS,
        loss: str | None = None,
        max_loss: float | None = None,
        where: str | None = None,
        answered_only: bool = False,
        from_file: FilePath | None = None,
        replace: bool = False,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Fit a signal that is the chance of being right, and give its cross-validated quality.

        With neither `source` nor `from_file`, describe the stored calibrator.

        Args:
            name: The new signal, which every run that has the features then has.
            source: The run to fit on: a stored name, a file or a table.
            feature: The signals and tags to read. Default: the run's usual signal.
            method: Only logistic takes tags or several features.
            target: What to predict: a right answer, one within 1, or 1 - expected loss.
            split: train or dev. Default: train, else dev.
            share: Fit on this share of the groups. Default: all of a split, 0.3 of data without
                splits.
            folds: The number of folds of whole groups.
            max_loss: The largest loss possible.
            from_file: Import this calibrator file in place of fitting.
            replace: Change a signal that is already defined.
            output: Write the calibrator to this JSON file.

        Example:
            store.calibrate("chance", "candidate", feature=["confidence", "topic"])
        """
        return self._analyse("calibrate", [source], locals())

    def threshold(
        self,
        *arms: object,
        max_risk: float,
        delta: float = DEFAULT_DELTA,
        guarantee: Literal["selective", "expected"] = "selective",
        approximate: bool = False,
        per_cohort: bool = False,
        fit_on: object = None,
        certify_on: object = None,
        test_on: object = None,
        signal: Names = None,
        loss: str | None = None,
        max_loss: float | None = None,
        by: Names = None,
        where: str | None = None,
        answered_only: bool = False,
        nulls: Literal["error", "last"] = "error",
        policy: FilePath | None = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The loosest threshold of each arm whose risk is certified, and the arm to ship.

        Args:
            arms: Stored names, globs, NAME@SIGNAL, files or tables.
            max_risk: The risk to stay within, such as 0.05.
            delta: The chance allowed that the guarantee is false.
            guarantee: Bound the risk among accepted answers, or the expected generalized risk.
            approximate: Use a test with more power and no exact guarantee.
            per_cohort: Certify a threshold for each cohort of `by`.
            fit_on: The run that chooses the thresholds to try, in place of the train split.
            certify_on: The run that certifies one, in place of the dev split.
            test_on: The run that checks it, in place of the test split.
            max_loss: The largest loss possible.
            policy: Write the recommended policy to this JSON file. `CheckError` is raised if there
                is none.
            check: Raise `CheckError` if nothing is recommended, or a cohort fails.

        Returns:
            A row per arm and cohort, with `threshold`, `method`, `p_value`, `labels_needed`,
            `recommended`, `verdict` and `note`. `coverage`, `risk` and `generalized_risk`, each
            also with `_low` and `_high`, rest on `n`, `n_accepted` and `n_groups` of the groups
            that `measured_on` names. A row with a threshold of its own is "certified" or "not
            certifiable". A cohort under a pooled one "holds", has "too few rows" or is "never
            accepted". Either "fails" if the test groups contradict it. Under `per_cohort`, the
            overall row measures all the thresholds together.

        Example:
            store.threshold("candidate", max_risk=0.2, policy="policy.json")
        """
        return self._analyse("threshold", arms, locals())

    def cascade(
        self,
        cheap: object,
        big: object,
        /,
        *,
        cost: Mapping[str, float | str] | Sequence[str] | str,
        margin: float,
        delta: float = DEFAULT_DELTA,
        signal: Names = None,
        loss: str | None = None,
        max_loss: float | None = None,
        where: str | None = None,
        nulls: Literal["error", "last"] = "error",
        answered_only: bool = False,
        intersection: bool = False,
        policy: FilePath | None = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The threshold below which a cheap model's answers go to a big one, and the cost saved.

        Args:
            cheap: The model that is asked first: a stored name, NAME@SIGNAL, a file or a table.
            big: The model that gets the rest.
            cost: The cost of one answer of each run, as a number or a measure's name; or one
                measure for both.
            margin: The risk allowed above the big model's, such as 0.02.
            delta: The chance allowed that the guarantee is false.
            max_loss: The largest loss possible.
            intersection: Use the rows that both runs scored.
            policy: Write the routing policy to this JSON file.
            check: Raise `CheckError` unless a cascade is certified and saves cost.

        Returns:
            A row per `option`: "cheap", "big", "random", and a "cascade" for each signal. It has
            `threshold`, `recommended`, `verdict` and `note`; and per held-out question `kept`,
            `cost`, `saving`, `risk` and `excess_risk`, each also with `_low` and `_high`. A
            certified cascade that costs more than the big model has the verdict "no saving".

        Example:
            costs = {"baseline": 1, "candidate": 20}
            store.cascade("baseline", "candidate", cost=costs, margin=0.05).frame
        """
        return self._analyse("cascade", [cheap, big], locals())

    def apply(
        self,
        policy: FilePath | Policy,
        source: object,
        /,
        *,
        map: Mapping[str, str | Sequence[str]] | str | Sequence[str] | None = None,
        nulls: Literal["error", "last"] | None = None,
        missing: Names = None,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        records: str | None = None,
        output: FilePath | None = None,
    ) -> Result:
        """The rows of a file or table, with refused predictions null and an `na_reason`.

        It needs no store and no truth.

        Args:
            policy: A policy file, or a loaded policy.
            source: A file or a table of new predictions.
            map: The columns to use for the prediction and for the policy's inputs.
            nulls: Stop at a null signal, or refuse that row. Default: as the policy was certified.

        Example:
            store.apply("policy.json", "new.csv", output="decided.parquet")
        """
        from selpred.apply import table, view
        from selpred.ingest.options import IngestOptions

        options = IngestOptions.from_keywords(
            map=map or None,
            missing=missing or None,
            separator=separator,
            decimal=decimal,
            encoding=encoding,
            sheet=sheet,
            records=records,
        )
        protected = [self.path, *paths_among([policy, source])]
        findings = table.apply(policy, source, options, nulls, output, protected)
        return self._finish(replaced(findings, _view=view.VIEW), inputs=protected)
