"""A certified threshold as a self-contained policy, checked against the stored signal."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from selpred.analyses.analysis import Request
from selpred.analyses.threshold import lineage
from selpred.analyses.threshold.translation import translated
from selpred.arguments import FilePath
from selpred.errors import SelpredError, UsageError, quoted
from selpred.model import RAW_PREFIX
from selpred.policy import arrays, deciding, documents
from selpred.policy.calibrator import Calibrator
from selpred.policy.documents import Document
from selpred.policy.formulas import Tree
from selpred.render.files import check_target
from selpred.result import Findings
from selpred.samples import filters
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Selection
from selpred.store.signals.columns import STORED, RunColumns


def check_path(request: Request[Any], policy: FilePath | None) -> None:
    if policy:
        check_target(Path(policy), [".json"])
        output = request.delivery.output
        if output and Path(policy).resolve() == Path(output).resolve():
            raise UsageError("--policy and -o name the same file.", "Give each its own.")


def delivered(
    request: Request[Any],
    findings: Findings,
    policy: FilePath | None,
    document: Callable[[], Document] | None,
) -> Findings:
    """Write the policy, if one was asked for. Without a `document`, that fails as a gate does."""
    # The verb has weighed the warnings about its signals.
    findings = replace(findings, _gates_signal=False)
    if not policy:
        return findings
    path = os.fspath(policy)
    if document is None or (request.delivery.check and findings.failures):
        # A script must not go on to ship an older file of that name.
        failures = [*findings.failures, f"No policy was written to {path}."]
        return replace(findings, failures=failures, _is_gate=True)
    request.write_text(path, documents.as_json(document()))
    return replace(findings, conclusions=[*findings.conclusions, f"Wrote the policy to {path}."])


def basis(sample: Sample, selection: Selection, findings: Findings) -> dict[str, Any]:
    """What a policy's guarantee rests on."""
    about = findings.provenance
    outcomes = "forecasts" if sample.is_forecast else "verdicts" if sample.answers else "answers"
    return {
        "outcomes": outcomes,
        "loss": sample.loss,
        "max_loss": about["parameters"]["max_loss"],
        "run": sample.run.name,
        "where": selection.where,
        **{name: about[name] for name in ("seed", "fingerprint")},
        "selpred": about["version"],
    }


class _Trees:
    """Follows signals down to what the run recorded."""

    def __init__(self, reader: SampleReader, columns: RunColumns) -> None:
        self._reader, self._columns = reader, columns
        self.features: dict[str, str] = {}
        self.calibrators: dict[str, Document] = {}

    def of(self, name: str, kind: str | None = None) -> Tree:
        name = self._columns.spelling(name)
        signal = None if kind == "tag" else self._columns.signal(name)
        if signal is None and name.startswith("secondary:"):
            first, second, how = lineage.secondary_parts(name)
            pair = [self.of(first), self.of(second)]
            return ["signal", ["*", *pair] if how == "product" else ["/", ["+", *pair], 2.0]]
        if signal and signal.transform:
            return signal.transform.tree(self.of(signal.transform.base))
        if signal is None or signal.origin == STORED:
            return self._input(name.removeprefix(RAW_PREFIX), "signal" if signal else "tag")
        recipe = self._reader.recipe(name)
        assert recipe is not None
        if not isinstance(recipe, Calibrator):
            return translated(self._reader, name, recipe, self.of)
        self.calibrators[name] = recipe.content()
        return ["calibrator", name, *map(self.of, recipe.features, recipe.kinds)]

    def _input(self, name: str, kind: str) -> Tree:
        if self.features.setdefault(name, kind) != kind:
            raise SelpredError(
                f"no policy was written: it would read {quoted(name)} as a signal and as a tag.",
                "Rename one of them.",
            )
        return ["input", name]


def policy_document(
    reader: SampleReader,
    columns: RunColumns,
    signal: str,
    thresholds: float | Mapping[str, float | None] | None,
    cohort_key: str | None,
    nulls: str,
    guarantee: Mapping[str, Any],
    routes: Mapping[str, str] | None = None,
) -> Document:
    trees = _Trees(reader, columns)
    formula, cohorts = trees.of(signal), None
    if cohort_key is not None:
        keys = filters.crossed(columns, cohort_key)
        is_text = (k in filters.COHORT_FIELDS or columns.spelling(k) in columns.tags for k in keys)
        kinds = ["tag" if text else "signal" for text in is_text]
        parts = list(map(trees.of, keys, kinds))
        kind, tree = (kinds[0], parts[0]) if len(keys) == 1 else ("tag", ["cross", *parts])
        cohorts = {"key": cohort_key, "kind": kind, "formula": tree, "thresholds": thresholds}
    if not trees.features:
        raise SelpredError(f"no policy was written: {quoted(signal)} reads nothing of an answer.")
    content = {
        "signal": signal,
        "threshold": None if cohorts else thresholds,
        "cohorts": cohorts,
        "features": trees.features,
        "nulls": nulls,
        "guarantee": dict(guarantee),
        "formula": formula,
        "calibrators": trees.calibrators,
        **({"routes": dict(routes)} if routes else {}),
    }
    document = documents.sealed(deciding.KIND, content)
    _check_agreement(reader, columns, deciding.Policy(document))
    return document


def _check_agreement(reader: SampleReader, columns: RunColumns, policy: deciding.Policy) -> None:
    """Refuse a policy whose signal differs from the certified one in any bit, on any row."""
    run = columns.run
    rows = reader.query("run_ids", run=run.run_id).with_columns(dataset=pl.lit(run.dataset))

    def feature(name: str, kind: str) -> pl.Series:
        if kind == "tag":
            return reader.cohorts(run.name, name, rows.height)
        values = reader.signal(run.name, RAW_PREFIX + name, rows.height).values
        return pl.Series(values, nan_to_null=True)

    features = pl.DataFrame({name: feature(name, kind) for name, kind in policy.features.items()})
    carried = arrays.decided(policy, features)["signal"].to_numpy()
    stored = reader.signal(run.name, policy.signal, rows.height)
    fitted = lineage.calibrators(reader, columns, policy.signal)
    # Training groups have out-of-fold values in the store.
    compared = stored.recorded & ~lineage.trained(reader, fitted, rows, [])
    same = (carried == stored.values) | (np.isnan(carried) & np.isnan(stored.values))
    if len(differing := np.flatnonzero(compared & ~same)):
        row = int(differing[0])
        raise SelpredError(
            f"no policy was written: it would compute {quoted(policy.signal)} as {carried[row]} "
            f"on item {quoted(rows['item'][row])}, where the store has {stored.values[row]}.",
            "In the formula, write constants as doubles (0.1e0), and CAST tags before comparing "
            "them with numbers.",
        )
