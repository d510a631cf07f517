"""The verbs of the ship decision: calibrate, threshold and apply."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as replaced
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from selpred.api.base import StoreBase
from selpred.api.result import Result
from selpred.arguments import FilePath, Names, as_tuple
from selpred.errors import UsageError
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
        from_file: FilePath | None = None,
        replace: bool = False,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """Fit a calibrator on the run `source`, or import one `from_file`, as the signal `name`.

        With neither, describe the stored one. `output` is the calibrator's JSON file; the result
        is its cross-validated quality.
        """
        from selpred.analyses.calibrate import compute
        from selpred.api.references import opened
        from selpred.inference.resampling import Resampling
        from selpred.manage import calibrator_store
        from selpred.manage.derive import check_name
        from selpred.policy.calibrator import load
        from selpred.samples.selection import Selection
        from selpred.store import access

        check_name(name)
        _check_json_target(output)
        _check_picture(plot, is_fitted=source is not None)
        features, found, findings = as_tuple(feature), None, None
        if source is not None:
            if from_file is not None:
                raise UsageError("give a run to fit on, or --from-file, but not both.")
            if "test" in as_tuple(split):
                raise UsageError(
                    "a calibrator is never fitted on test rows.", "Use --split train or dev."
                )
            recipe = compute.Recipe(features, method, target, folds, share, max_loss)
            selection = Selection(loss=loss, where=where, split=as_tuple(split))
            resampling = Resampling(level, resamples, seed, threads)
            with opened(self.path, "calibrate", [source], selection, reading) as found:
                arm = found.one(0, "the run of calibrate")
                calibrator, findings = compute.calibrate(
                    found.reader, name, arm, recipe, selection, resampling
                )
        elif len(features) > (from_file is not None):
            raise UsageError("calibrate needs a run to fit these features on.")
        elif from_file is not None:
            calibrator = load(from_file)
            calibrator = calibrator.reading(features[0]) if features else calibrator
        else:
            with access.reading(self.path) as connection:
                calibrator = calibrator_store.kept(connection, name)
            self._write_json(output, calibrator.as_json(), [])
            return self._finish(calibrator_store.described(name, calibrator), save=save)
        with access.writing(self.path) as connection:
            findings = calibrator_store.keep(
                connection, name, calibrator, findings, replace=replace
            )
            # Inside the transaction, so that a file that can't be written changes nothing.
            self._write_json(output, calibrator.as_json(), [source, from_file])
        return self._finish(findings, plot=plot, save=save, inputs=[from_file], runs=found)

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
        nulls: Literal["error", "last"] = "error",
        policy: FilePath | None = None,
        level: float = DEFAULT_LEVEL,
        resamples: int = DEFAULT_RESAMPLES,
        seed: int = DEFAULT_SEED,
        threads: int | None = None,
        check: bool = False,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """The loosest threshold of each arm whose risk is certified, and the arm to ship.

        `policy` names a file for the recommended arm's policy. Raises `CheckError` if there is
        none to write; and, with `check`, if nothing is certified or a cohort fails.
        """
        from selpred.analyses.threshold.certification import Goal
        from selpred.analyses.threshold.compute import threshold
        from selpred.api.references import opened
        from selpred.inference.resampling import Resampling
        from selpred.policy.documents import as_json
        from selpred.samples.selection import Selection

        goal = Goal(max_risk, delta, guarantee, approximate, per_cohort, max_loss)
        selection = Selection(as_tuple(signal), loss, as_tuple(by), where, (), nulls)
        resampling = Resampling(level, resamples, seed, threads)
        _check_json_target(policy)
        if policy and output and Path(policy).resolve() == Path(output).resolve():
            raise UsageError("--policy and -o name the same file.", "Give each its own.")
        flags = {
            "fit": _several(fit_on),
            "certify": _several(certify_on),
            "test": _several(test_on),
        }
        arms = arms or flags["certify"]
        roles = [role for role, given in flags.items() for _ in given]
        references = [*arms, *(one for given in flags.values() for one in given)] if arms else []
        with opened(self.path, "threshold", references, selection, reading) as found:
            named: dict[str, list[str]] = {}
            for role, match in zip(roles, found.matches[len(arms) :], strict=True):
                runs = [*named.get(role, ()), *(arm.run for arm in match)]
                named[role] = list(dict.fromkeys(runs))
            chosen = [*dict.fromkeys(arm for match in found.matches[: len(arms)] for arm in match)]
            findings, document = threshold(
                found.reader, chosen, named, selection, goal, resampling, with_policy=bool(policy)
            )
        if policy and document and not (check and findings.failures):
            self._write_json(policy, as_json(document), found.files)
            written = f"Wrote the policy to {os.fspath(policy)}."
            findings = replaced(findings, conclusions=[*findings.conclusions, written])
        elif policy:
            # A script must not go on to ship an older file of that name.
            unwritten = f"No policy was written to {os.fspath(policy)}."
            findings, check = replaced(findings, failures=[*findings.failures, unwritten]), True
        return self._finish(findings, output=output, plot=plot, save=save, check=check, runs=found)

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
        """
        from selpred.apply import table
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
        protected = self._with_store([policy, source])
        findings = table.apply(policy, source, options, nulls, output, protected)
        return self._finish(findings, inputs=protected)

    def _with_store(self, inputs: Iterable[object]) -> list[Path]:
        return [self.path, *(Path(one) for one in inputs if isinstance(one, str | os.PathLike))]

    def _write_json(self, path: FilePath | None, text: str, inputs: Iterable[object]) -> None:
        from selpred.render.files import replacing

        if path is not None:
            with replacing(Path(path), self._with_store(inputs)) as partial:
                partial.write_bytes(text.encode())


def _several(references: object) -> tuple[object, ...]:
    if isinstance(references, list | tuple):
        return tuple(references)
    return () if references is None else (references,)


def _check_picture(path: FilePath | None, *, is_fitted: bool) -> None:
    """Before the calibrator is stored, so that an error means no change."""
    from selpred.render.files import PICTURES, check_target

    if path is not None:
        check_target(Path(path), PICTURES)
        if not is_fitted:
            raise UsageError(
                "--plot shows a calibrator as it is fitted, and no run was given to fit it on.",
                "For a stored one: selpred evaluate RUN --signal NAME --plot FILE.",
            )


def _check_json_target(path: FilePath | None) -> None:
    from selpred.render.files import check_target

    if path is not None:
        check_target(Path(path), [".json"])
