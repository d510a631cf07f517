"""Keeping a calibrator in the store, as a signal of every run that has its features."""

from __future__ import annotations

from dataclasses import replace as replaced

import polars as pl

from selpred.errors import SelpredError, counted, listing, quoted, suggestion
from selpred.manage.derive import install
from selpred.model import RAW_PREFIX
from selpred.policy.calibrator import Calibrator
from selpred.result import Findings, provenance
from selpred.store.connection import Connection
from selpred.store.signals import derived


def keep(
    connection: Connection,
    name: str,
    calibrator: Calibrator,
    fitted: Findings | None,
    *,
    replace: bool,
) -> Findings:
    """Store it, and add that to the findings of its fit; an imported one has none."""
    order = [definition.name for definition in derived.definitions(connection)]
    if name in order and (later := set(order[order.index(name) :]) & set(calibrator.features)):
        raise SelpredError(
            f"{quoted(name)} can't read {listing(sorted(later))}: a signal may read only those "
            "defined before it.",
            "Choose another name.",
        )
    definition = derived.Definition(name, derived.CALIBRATOR, calibrator.as_json())
    frame, notes = install(connection, definition, replace, needed=False)
    features = listing(feature.removeprefix(RAW_PREFIX) for feature in calibrator.features)
    conclusion = (
        f"{name} is now a signal of {counted(frame.height, 'stored run')}, and of any other run "
        f"or file that has {features}. Use it with --signal {name}."
    )
    findings = fitted or described(name, calibrator)
    return replaced(
        findings,
        assumptions=[*findings.assumptions, *notes],
        conclusions=[*findings.conclusions, conclusion],
    )


def kept(connection: Connection, name: str) -> Calibrator:
    found = derived.recipe(connection, name)
    if not isinstance(found, Calibrator):
        known = [d.name for d in derived.definitions(connection) if d.kind == derived.CALIBRATOR]
        raise SelpredError(
            f"there is no calibrator {quoted(name)}. To fit one, name a run.",
            suggestion(name, known, "Calibrators"),
        )
    return found


def described(name: str, calibrator: Calibrator) -> Findings:
    """A row per feature."""
    about = {"signal": name, "method": calibrator.method, "target": calibrator.target}
    features = zip(calibrator.features, calibrator.kinds, strict=True)
    frame = pl.DataFrame([about | {"feature": f, "kind": kind} for f, kind in features])
    notes = [] if calibrator.folds else ["On the groups that trained it, its values are in-sample."]
    return Findings(
        frame, {"features": frame.height}, notes, provenance("calibrate", {"name": name})
    )
