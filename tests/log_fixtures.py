"""Synthetic harness logs, and ways to read and to damage structured files."""

import json
import math
import random
import zipfile
from types import SimpleNamespace

import polars as pl

from selpred.errors import InputError, UsageError
from selpred.ingest.formats.sources import Source
from selpred.ingest.logs.detection import reader_for
from selpred.ingest.options import IngestOptions
from selpred.ingest.records import FIELDS

PRIVATE = "private words that nobody should find in the store"


def read_runs(path, **options):
    """Each run's info, fields, signals, tags and texts, held to the contract of a batch."""
    source = Source(path)
    batches = {}
    for batch in reader_for(source)(source, IngestOptions.from_keywords(**options)):
        assert all(FIELDS[name] == dtype for name, dtype in batch.fields.schema.items())
        assert all(s.dtype == pl.Float64 and not s.is_infinite().any() for s in batch.signals)
        assert all(column.dtype == pl.String for column in (*batch.tags, *batch.texts))
        assert batch.fields["correct"].is_not_null().equals(batch.fields["status"] == "answered")
        batches.setdefault(batch.run, []).append(batch)
    runs = []
    for info, own in batches.items():
        stored = [info.manifest, info.columns, info.notes, info.part, info.dataset]
        json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
        frames = {
            name: pl.concat((getattr(batch, name) for batch in own), how="diagonal")
            for name in ("fields", "signals", "tags", "texts")
        }
        assert {frame.height for frame in frames.values() if frame.width} == {len(frames["fields"])}
        runs.append(SimpleNamespace(info=info, notes=" ".join(info.notes), **frames))
    return runs


def everything_in(run):
    frames = (run.fields, run.signals, run.tags, run.texts)
    return repr([run.info, *(frame.rows() for frame in frames)])


def written(path, document):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in document))
    else:
        path.write_text(json.dumps(document))
    return path


def reordered(value):
    """The same JSON with the keys of every object in reverse."""
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return [reordered(entry) for entry in value] if isinstance(value, list) else value


_WRONG = (None, True, -1, 0, 2.5, 10**400, math.inf, math.nan, "", "x", "\ud800", [], [[1]], {})
_WRONG += ({"\ud800": {"b": []}}, [None, "False"], 1e308)


def damaged(document, seed):
    """A copy in which a few values are gone or of another kind."""
    rng = random.Random(seed)
    copy = json.loads(json.dumps(document))
    for _ in range(rng.randint(1, 3)):
        spots = list(_spots(copy))
        # By depth first, or nearly every spot would be a leaf.
        depth = rng.choice(sorted({spot[0] for spot in spots})) if spots else None
        if depth is not None:
            _, parent, key = rng.choice([spot for spot in spots if spot[0] == depth])
            if rng.random() < 0.2:
                del parent[key]
            else:
                parent[key] = json.loads(json.dumps(rng.choice(_WRONG)))
    return copy


def _spots(value, depth=0):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield depth, value, key
            yield from _spots(value[key], depth + 1)


def garbled(data, seed):
    """Bytes that are cut off, or have one changed or a few missing."""
    rng = random.Random(seed)
    at = rng.randrange(len(data))
    endings = (b"", bytes([rng.randrange(256)]) + data[at + 1 :], data[at + rng.randint(1, 9) :])
    return data[:at] + rng.choice(endings)


def is_refused(path, **options):
    """Whether reading gives one of our errors. Any other exception fails the test."""
    try:
        if reader_for(Source(path)) is None:
            return True
        read_runs(path, **options)
    except (InputError, UsageError) as error:
        assert path.parent.name in error.cause
        return True
    return False


def inspect_sample(id_, value="C", epoch=1, answer="A", output=PRIVATE, logprobs=None, **more):
    score = {"value": value, "answer": answer, "metadata": more.pop("score_metadata", {})}
    choice = {"message": {"content": output}, "logprobs": logprobs and {"content": logprobs}}
    return {
        "id": id_,
        "epoch": epoch,
        "input": PRIVATE,
        "target": "A",
        "messages": [{"role": "user", "content": PRIVATE}],
        "output": {"choices": [choice]},
        "scores": {"match": {**score, "explanation": PRIVATE}},
        "metadata": {},
        **more,
    }


def inspect_log(samples, accuracy=None, **figure):
    spec = {"task": "quiz", "model": "mock/a", "created": "2026-01-02T03:04:05-05:00"}
    metrics = {"accuracy": {"value": accuracy}}
    return {
        "status": "success",
        "eval": {**spec, "eval_id": "e1", "task_args": {"template": PRIVATE}},
        "plan": {"config": {"temperature": 0.5, "system_message": PRIVATE}},
        "results": {"scores": [{"name": "match", "scorer": "match", "metrics": metrics, **figure}]},
        "samples": samples,
    }


def inspect_archive(path, log, header="header.json"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for sample in log["samples"]:
            name = f"samples/{sample['id']}_epoch_{sample['epoch']}.json"
            archive.writestr(name, json.dumps(sample))
        archive.writestr(header, json.dumps({k: v for k, v in log.items() if k != "samples"}))
    return path
