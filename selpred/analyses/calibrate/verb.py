"""`calibrate`: fit a calibrator, import one or describe one, and keep it in the store."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.calibrate import compute
from selpred.analyses.common import standing
from selpred.arguments import FilePath
from selpred.display import Footnotes, Panel, Table
from selpred.errors import UsageError
from selpred.manage import calibrator_store
from selpred.manage.derive import check_name
from selpred.policy.calibrator import Calibrator, load
from selpred.render import estimates, layouts
from selpred.render.files import check_target
from selpred.result import Findings, View
from selpred.store import access


@dataclass(frozen=True)
class Options:
    name: str
    feature: tuple[str, ...]
    method: str
    target: str
    folds: int
    share: float | None
    max_loss: float | None
    from_file: FilePath | None
    replace: bool
    # The calibrator's own file, and not the result's.
    output: FilePath | None

    def __post_init__(self) -> None:
        check_name(self.name)
        if self.output is not None:
            check_target(Path(self.output), [".json"])


def calibrate(request: Request[Options]) -> Findings:
    options, features, findings = request.options, request.options.feature, None

    def write(calibrator: Calibrator) -> None:
        if options.output is not None:
            request.write_text(options.output, calibrator.as_json())

    if request.arms:
        calibrator, findings = _fitted(request)
        # Later calls would read the calibrator's signal, and never see the warning.
        if doubt := standing.doubt(request, findings.assumptions):
            refusal = [f"{options.name} was neither stored nor written, as {doubt}."]
            return replace(findings, conclusions=refusal, failures=refusal, _is_gate=True)
    elif request.delivery.plot is not None:
        raise UsageError(
            "--plot shows a calibrator as it is fitted, and no run was given to fit it on.",
            "For a stored one: selpred evaluate RUN --signal NAME --plot FILE.",
        )
    elif len(features) > (options.from_file is not None):
        raise UsageError("calibrate needs a run to fit these features on.")
    elif options.from_file is not None:
        calibrator = load(options.from_file)
        calibrator = calibrator.reading(features[0]) if features else calibrator
    else:
        request.reader.release()
        with access.reading(request.store) as connection:
            calibrator = calibrator_store.kept(connection, options.name)
        write(calibrator)
        return calibrator_store.described(options.name, calibrator)
    request.reader.release()
    with access.writing(request.store) as connection:
        kept = calibrator_store.keep(
            connection, options.name, calibrator, findings, replace=options.replace
        )
        # Inside the transaction, so that a file that can't be written changes nothing.
        write(calibrator)
    return kept


def _fitted(request: Request[Options]) -> tuple[Calibrator, Findings]:
    own, selection = request.options, request.selection
    if own.from_file is not None:
        raise UsageError("give a run to fit on, or --from-file, but not both.")
    if "test" in selection.split:
        raise UsageError("a calibrator is never fitted on test rows.", "Use --split train or dev.")
    recipe = compute.Recipe(own.feature, own.method, own.target, own.folds, own.share, own.max_loss)
    arm = request.only_arm("calibrate")
    return compute.calibrate(request.reader, own.name, arm, recipe, selection, request.resampling)


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    is_fitted = "metric" in findings.frame
    return estimates.metrics(findings, footnotes) if is_fitted else [layouts.plain(findings)]


def _document(findings: Findings) -> Table:
    return (estimates.flat if "metric" in findings.frame else layouts.plain)(findings)


def _panels(findings: Findings) -> list[Panel]:
    from selpred.render.plots import calibration

    return calibration.reliability(findings)


ANALYSIS = Analysis(
    Options,
    calibrate,
    View(_tables, _document, _panels),
    file_options=("from_file",),
    needs_runs=False,
)
