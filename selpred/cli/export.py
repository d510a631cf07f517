from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs


@verbs.verb("export")
@click.argument("directory", metavar="DIR", type=click.Path())
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=options.run_names)
@click.option("--replace", is_flag=True, help="Overwrite an earlier export in DIR.")
def command(directory: str, runs: tuple[str, ...], **keywords: Any) -> None:
    """Write the store, or some runs, as a folder of Parquet files.

    Spark, Dask, polars and DuckDB read it directly. `selpred ingest DIR` takes it back without
    loss, so it is also a backup, and the way to merge stores.

    \b
    Example:
      selpred export backup
      selpred export for-review 'gpt-*'
    """
    verbs.run("export", directory, *runs, **keywords)
