from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selpred.cli import verbs
from selpred.errors import SelpredError

if TYPE_CHECKING:
    from selpred.api.store import Store

STORE = "selpred-demo.duckdb"

_TITLE = "selpred demo, on synthetic data"
_MAX_RISK = 0.2
_NEXT = """
Open {page} for the whole report. It tries every signal, and also
covers a live model that drifts, two forecasters and an LLM judge.

Try next:
  export SELPRED_DB={store}
  selpred evaluate baseline candidate
  selpred curve baseline candidate --plot curve.png
  selpred threshold candidate --max-risk 0.2 --by topic
  selpred drift live --reference-until 2025-02-01 --max-age none --by topic
  selpred evaluate forecast-gaussian --by region
  selpred judge graded
  selpred sql "FROM cohort_summary('candidate', 'topic')"

With a file of your own:
  selpred report predictions.csv -o report.html"""


@click.command()
@click.option("--csv", is_flag=True, help="Only write two models' synthetic answers, as CSV files.")
def command(csv: bool) -> None:
    """Build a synthetic store, and show what selpred finds in it.

    It writes selpred-demo.duckdb and the report selpred-demo.html, in this folder. No other store
    is touched, and no file of yours is overwritten.

    \b
    Example:
      selpred demo
      selpred demo --csv
    """
    from selpred import synthetic
    from selpred.api.store import Store

    if csv:
        _write(
            {Path(f"{name}.csv"): rows.write_csv() for name, rows in synthetic.answers().items()}
        )
        return
    store, runs = Store(STORE), synthetic.runs()
    _check_is_the_demos(store, {name: dataset for name, (dataset, _) in runs.items()})
    for name, (dataset, table) in runs.items():
        store.ingest(table, run=name, dataset=dataset, replace=True)
    click.echo(f"Synthetic runs are in {STORE}. Which knows better when it is wrong?\n")
    click.echo("$ selpred compare baseline candidate --metric aurc --metric augrc --by topic\n")
    comparison = store.compare("baseline", "candidate", metric=["aurc", "augrc"], by="topic")
    verbs.show(comparison, "table")
    page = _free_page()
    store.report(*runs, max_risk=_MAX_RISK, title=_TITLE, output=page)
    click.echo(_NEXT.format(store=STORE, page=page))


def _write(texts: Mapping[Path, str]) -> None:
    for path, text in texts.items():
        if path.is_symlink() or (path.exists() and path.read_bytes() != text.encode()):
            raise SelpredError(f"{path} is a file of your own.", "Run the demo in another folder.")
    for path, text in texts.items():
        path.write_bytes(text.encode())
    click.echo(f"Wrote {' and '.join(map(str, texts))}. The answers in them are synthetic.")


def _check_is_the_demos(store: Store, datasets: Mapping[str, str]) -> None:
    """The user may have added runs to the demo's store, but it must not replace any of theirs."""
    stored = store.runs().frame.select("run", "dataset", "format").rows()
    ours = {name for name, *origin in stored if origin == [datasets.get(name), "frame"]}
    theirs = {name for name, *_ in stored} - ours
    if theirs & set(datasets) or (theirs and not ours):
        raise SelpredError(f"{STORE} holds runs of your own.", "Run the demo in another folder.")


def _free_page() -> Path:
    """The first name that is unused, or holds an earlier demo's report."""
    names = (f"selpred-demo{f'-{n}' if n > 1 else ''}.html" for n in itertools.count(1))
    return next(path for path in map(Path, names) if _is_free(path))


def _is_free(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return not (path.is_symlink() or path.exists())
    with path.open("rb") as file:
        return f"<title>{_TITLE}</title>".encode() in file.read(1024)
