"""The verb of LLM judges."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Unpack

from selpred.api.base import FilePath, Names, StoreBase, as_tuple
from selpred.api.result import Result
from selpred.model import DEFAULT_LEVEL, DEFAULT_SEED

if TYPE_CHECKING:
    from selpred.ingest.options import ReadOptions

# One verdict or several. Verdicts are stored as text, and a number is taken as its text.
Verdicts = str | int | Iterable[str | int] | None


def as_verdicts(values: Verdicts) -> tuple[str, ...]:
    several = [values] if isinstance(values, str | int) else values or ()
    return as_tuple(map(str, several))


class Judging(StoreBase):
    def judge(
        self,
        *runs: object,
        pass_: Verdicts = None,
        metric: Names = None,
        by: Names = None,
        where: str | None = None,
        representatives: bool = False,
        level: float = DEFAULT_LEVEL,
        seed: int = DEFAULT_SEED,
        output: FilePath | None = None,
        plot: FilePath | None = None,
        save: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Result:
        """A judge's agreement with human labels, and its pass rate corrected for its errors.

        Dev gives the labels and test the verdicts. `pass_` is the flag --pass.
        """
        from selpred.analysis.judges.report import judge
        from selpred.analysis.selection import Selection
        from selpred.api.references import opened

        selection = Selection(by=as_tuple(by), where=where)
        with opened(self.path, "judge", runs, selection, reading) as found:
            findings = judge(
                found.reader,
                found.arms,
                selection,
                metric=as_tuple(metric),
                pass_=as_verdicts(pass_),
                representatives=representatives,
                level=level,
                seed=seed,
            )
        return self._finish(findings, output=output, plot=plot, save=save, runs=found)
