"""The verbs that say where and when a model fails: gaps, slices and drift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import Duration, FilePath, Names
from selpred.model import DEFAULT_LEVEL, DEFAULT_RESAMPLES, DEFAULT_SEED

if TYPE_CHECKING:
    from datetime import timedelta

    from selpred.guard.values import Duration, Time
    from selpred.ingest.options import ReadOptions


class Monitoring(StoreBase):
    def gaps(
        self,
        arm: object,
        /,
        *,
        by: Names = None,
        target: float | str | Sequence[str] | Mapping[str, float | None] | None = None,
        ontology: object = None,
        absent: bool = True,
        min_support: int = 5,
        baseline: object = None,
        baseline_margin: float = 0.0,
        stress: object = None,
        stress_drop_max: float = 0.25,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        ci: Literal["bootstrap", "percentile", "analytic"] = "bootstrap",
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_absent: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A row per cohort, worst first, with its bucket, the reason and the remedy.

        Args:
            arm: A stored name, NAME@SIGNAL, a file or a table.
            by: The tags of cohorts, or truth. Default: formex's gold_variant_id.
            target: The accuracy that every cohort should reach, or one for each kind of cohort.
            ontology: A file or table of the cohorts that exist, with kinds or targets.
            absent: List the ontology's unseen cohorts.
            min_support: The rows that a cohort needs.
            baseline: A run that no cohort should lose to.
            baseline_margin: How far below the baseline a cohort may be.
            stress: A run of the same cases, perturbed.
            stress_drop_max: The drop under stress that flags a cohort.
            check: Raise `CheckError` if a cohort needs a better model, or none can be tested.
            no_absent: The same as `absent=False`.

        Returns:
            A row per cohort, with `bucket`, `reason` (the tests that fired), `remedy`, `match_kind`
            and `target`. `support` counts rows of any status, and `n` and `n_groups` the answers.
            Those give `acc_type` (the accuracy, within `wilson_lower` and `wilson_upper`),
            `acc_headline` and `top_wrong`. `baseline_delta` is `acc_type` minus `baseline_acc`. It
            and `stress_drop` have the p-values `baseline_p` and `stress_p`, each also `_adjusted`.

        Example:
            store.gaps("candidate", by="topic", target=0.75).frame
        """
        return self._analyse("gaps", [arm], locals())

    def slices(
        self,
        arm: object,
        /,
        *,
        by: Names = None,
        signal: Names = None,
        min_support: int = 10,
        loss: str | None = None,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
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
        """Tags and pairs of tags with high risk or overconfidence, confirmed on held-out groups.

        Args:
            arm: A stored name, NAME@SIGNAL, a file or a table.
            by: The tags to search, or truth or prediction. Default: every tag.
            signal: The stated confidence, for overconfidence.
            min_support: The answers that a slice needs in the half that is searched.
            check: Raise `CheckError` if a slice is confirmed, or nothing could be searched.

        Returns:
            A row per confirmed slice, with `evaluate`'s columns on the held-out half, and
            `rest_estimate`, `search_estimate`, `test`, `p_value`, `p_adjusted` and `where`.

        Example:
            store.slices("candidate").frame
        """
        return self._analyse("slices", [arm], locals())

    def drift(
        self,
        arm: object,
        /,
        *,
        reference: object = None,
        reference_until: Time | None = None,
        by: Names = None,
        signal: Names = None,
        rule: Literal["sequential", "threshold"] = "sequential",
        tolerance: float = 0.05,
        delta: float = 0.05,
        max_age: Duration = "30d",
        require_live_tracking: bool = True,
        regime: Names = None,
        window: int | str | timedelta = 200,
        as_of: Time | None = None,
        timeline: bool = False,
        where: str | None = None,
        answered_only: bool = False,
        split: Names = None,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        no_require_live_tracking: bool = False,
        runs_where: str | None = None,
        wait: Duration = None,
        no_read_log: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Whether stated confidence still holds, for each class of claims.

        Args:
            arm: A stored name, NAME@SIGNAL, a file or a table.
            reference: The run on which confidence was calibrated.
            reference_until: Take the run's own claims up to this time as the reference.
            by: The tags of the classes.
            signal: The stated confidence, within [0, 1].
            rule: An anytime-valid test, or the gap in the last window.
            tolerance: How far accuracy may be from stated confidence.
            delta: The chance of any false alarm.
            max_age: How old the reference may be, such as "12h", or None.
            require_live_tracking: Withdraw a class with under 30 reference claims.
            regime: Withdraw where one of these tags has a value that the reference lacks.
            window: A count of claims, a duration such as "7d", or a tag.
            as_of: Judge at this time. Default: the latest claim's.
            timeline: Give a row per window, and not per class.
            check: Raise `CheckError` unless calibration holds for every class.
            no_require_live_tracking: The same as `require_live_tracking=False`.

        Returns:
            A row per class or window. Each has the window's `stated_confidence` (with
            `stated_ci_low` and `stated_ci_high`), `live_accuracy` (with Wilson's `ci_low` and
            `ci_high`, for one look only), `auroc`, `n`, `n_groups`, `window_start` and
            `window_end`, and the standing `alarm`.

            A class adds `verdict`, `effective_confidence`, `directive`, `manifest_digest`,
            `historical_accuracy`, `n_reference`, `n_live`, `first_alarm_at`, `first_alarm_claim`,
            `note`, and `shared_shift` (all of several classes with 30 live claims have this alarm).
            Its receipts are `calibration_window_receipt` (the reference),
            `accuracy_tracking_signature` (the rule and window), `regime_change_detection_receipt`
            (the regimes, and the signal's shift in mean and in total variation over 10 bins) and
            `confidence_withdrawal_signature` (the verdict and its gate). A receipt's `digest` is of
            its other keys, under `json.dumps(..., sort_keys=True)`.

            A timeline needs no reference. It adds `window`, `period` ("reference", "live" or
            "both"), `fired` and `fired_at` (the alarms that began in it), and `log_e_` with each
            alarm's name, to set against the provenance's `log_e_threshold`. Counts start at the
            first live claim, and durations at multiples of their length since 1970.

        Example:
            store.drift("live", reference_until="2025-02-01", max_age=None, by="topic").frame
        """
        return self._analyse("drift", [arm], locals())
