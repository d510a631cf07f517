"""Ways to write a table and to see what the store made of it."""

from pathlib import Path

import polars as pl
import pytest

from selpred.errors import InputError
from selpred.ingest import pipeline
from selpred.ingest.load.staging import LONG_TABLES, SIGNALS
from selpred.ingest.options import IngestOptions
from selpred.store import access


def write(content, name="run.csv"):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(source, **keywords):
    """The one run of a source as columns: fields, then signals, tags and texts, and its RunInfo.

    A row that lacks a signal shows "absent".
    """
    source = write(source) if isinstance(source, str | bytes) else source
    with pipeline.prepare([source], IngestOptions.from_keywords(**keywords)) as prepared:
        (run,) = prepared.runs
        columns = pl.concat(run.keys(), how="diagonal").to_dict(as_series=False)
        columns |= pl.concat(run.outcomes(), how="diagonal").to_dict(as_series=False)
        del columns["place"], columns["row_index"]
        for table in LONG_TABLES:
            for name in run.names[table]:
                values = dict(pl.concat(run.values(table, name)).rows())
                gap = "absent" if table is SIGNALS else None
                columns[f"{table.frame[:-1]}:{name}"] = [
                    values.get(i, gap) for i in range(run.rows)
                ]
        return columns, run.info


def columns(source, **keywords):
    return read(source, **keywords)[0]


def refusal(source, **keywords):
    with pytest.raises(InputError) as caught:
        read(source, **keywords)
    return str(caught.value)


def stored(store, sql):
    with access.reading(store.path) as connection:
        return connection.rows(sql)
