from __future__ import annotations

import click

from selpred.cli import options
from selpred.errors import SelpredError

STORE = "selpred-demo.duckdb"
DATASET = "demo"

_NEXT = """
Try next:
  export SELPRED_DB={store}
  selpred evaluate baseline candidate
  selpred ablate candidate
  selpred curve candidate -o curve.csv
  selpred sql "FROM cohort_summary('candidate', 'topic')"

With a file of your own:
  selpred evaluate predictions.csv"""


@click.command()
def command() -> None:
    """Build a synthetic store, and show what selpred finds in it.

    The store is selpred-demo.duckdb, in this folder. No other store is touched.

    \b
    Example:
      selpred demo
    """
    from selpred import synthetic
    from selpred.api.store import Store

    store = Store(STORE)
    runs = synthetic.answers()
    stored = store.runs().frame
    for name, dataset in stored.select("run", "dataset").iter_rows():
        if name in runs and dataset != DATASET:
            raise SelpredError(f"{STORE} holds a run of your own.", "Run the demo elsewhere.")
    for name, table in runs.items():
        store.ingest(table, run=name, dataset=DATASET, replace=True)
    click.echo(f"Two synthetic runs are in {STORE}. Which knows better when it is wrong?\n")
    click.echo("$ selpred compare baseline candidate --metric aurc --metric augrc --by topic\n")
    options.show(store.compare(*runs, metric=["aurc", "augrc"], by="topic"), "table")
    click.echo(_NEXT.format(store=STORE))
