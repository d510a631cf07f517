"""`sample`: the answers to label next, drawn evenly, with the same items for every run."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from selpred.analyses.analysis import Analysis, Request
from selpred.analyses.judge import pool
from selpred.analyses.sample import planning
from selpred.arguments import check_count, check_positive
from selpred.display import Column, Footnotes, Table
from selpred.errors import SelpredError, counted, listing, quoted
from selpred.inference.builder import ResultBuilder
from selpred.ingest import fields
from selpred.metrics.judges.columns import every_answer
from selpred.render import layouts
from selpred.result import Findings, View
from selpred.roles import folded
from selpred.samples import alignment, pairing
from selpred.samples.reader import Sample, SampleReader
from selpred.samples.selection import Arm, Selection
from selpred.stats.decisions.splitting import even_order

# Text of these names would tell a labeller what the judge thought.
_OF_THE_JUDGE = re.compile(r"judge|verdict|grader|critique|explanation|rationale|reasoning")
# A column of one of these names would be read back as something else than text.
_RESERVED = {"run", *fields.names_of(fields.LABEL_FIELDS)}
_ROWS_SHOWN, _LETTERS_SHOWN = 6, 24


@dataclass(frozen=True)
class Options:
    n: int
    width: float | None
    pass_: tuple[str, ...]
    ratings: bool

    def __post_init__(self) -> None:
        check_count("-n", self.n, least=1)
        if self.width is not None:
            check_positive("--width", self.width, example=0.1)


def sample(request: Request[Options]) -> Findings:
    reader, options, seed = request.reader, request.options, request.resampling.seed
    arms, builder = list(dict.fromkeys(Arm(arm.run) for arm in request.arms)), ResultBuilder()
    scale = pool.Scale.of(reader, arms, (), options.pass_, options.ratings)
    samples = [_read(reader, arm, scale) for arm in _one_per_answers(reader, arms, builder.notes)]
    for one in samples:
        builder.read(one)
    shared = alignment.shared_rows([every_answer(one) for one in samples], [])
    builder.used(shared)
    frame = shared.frame.filter(pl.col(f"{alignment.side(0)}split").ne_missing("train"))
    builder.notes += _on_left_out(samples, shared.frame.height, frame.height)

    sides = [alignment.side(position) for position in range(len(samples))]
    drawn = _next_items(frame, sides, options.n, seed)
    parts = [
        _to_label(reader, one, frame, side, drawn, builder.notes)
        for one, side in zip(samples, sides, strict=True)
    ]
    rows = pl.concat(parts, how="diagonal").sort("turn", "repeat", maintain_order=True)
    rows = rows.drop("turn").with_columns(label=pl.lit(None, pl.String))
    n_items = frame["item"].n_unique()
    plan = planning.LabelPlan.of(frame, sides, scale, options.width, request.resampling.level)
    parameters = {
        "runs": list(map(str, arms)),
        **vars(options),
        "pass_": scale.passes,
        "level": float(request.resampling.level),
    }
    counts = {"items": drawn.height, "items_available": n_items, "labels_needed": plan.needed}
    conclusions = [_what_next(request, rows.height, drawn.height, n_items), plan.sentence]
    return builder.findings(
        "sample", rows, parameters, seed=seed, counts=counts, conclusions=conclusions
    )


def _one_per_answers(reader: SampleReader, arms: Sequence[Arm], notes: list[str]) -> list[Arm]:
    """Judges of the same answers share their labels, so nobody need label those twice."""
    first: dict[tuple[int, str | None], Arm] = {}
    for arm, run in zip(arms, reader.look_up(arms), strict=True):
        if (other := first.setdefault((run.dataset_id, reader.answers(run)), arm)) != arm:
            notes.append(f"{quoted(arm)} shares the answers, and rows, of {quoted(other)}.")
    return list(first.values())


def _read(reader: SampleReader, arm: Arm, scale: pool.Scale) -> Sample:
    read = reader.read(arm, Selection(), [*pairing.FIELDS, *pool.FIELDS], with_signals=False)
    labels = pool.Labels.of(reader, arm.run)
    read = pool.with_labels(read, labels, scale)
    return replace(
        read, frame=read.frame.hstack(labels.answers(read)["is_labelled", "inclusion_prob"])
    )


def _on_left_out(samples: Sequence[Sample], n_shared: int, n_kept: int) -> list[str]:
    notes = [
        f"{quoted(one.run.name)} has {counted(one.frame.height - n_shared, 'answer')} that another "
        "run lacks. None is drawn, so the labels will not speak for them."
        for one in samples
        if one.frame.height > n_shared
    ]
    if n_kept < n_shared:
        notes.append(f"No train row is drawn ({n_shared - n_kept:,}): those tune the judge.")
    return notes


def _next_items(frame: pl.DataFrame, sides: Sequence[str], n: int, seed: int) -> pl.DataFrame:
    """item and turn, for the first `n` items in the seeded order that some run lacks a label of."""
    is_done = pl.all_horizontal(f"{side}is_labelled" for side in sides).all()
    items = frame.group_by("item").agg(pl.col("group_id").first(), is_done=is_done).sort("item")
    ids, groups = (items[name].cast(pl.Binary).to_numpy() for name in ("item", "group_id"))
    waiting = items[even_order(ids, groups, str(seed))].filter(~pl.col("is_done"))
    if waiting.is_empty():
        raise SelpredError(
            "no answer outside train is left to label.", "`selpred judge` reports on the labels."
        )
    return waiting.head(n).select("item").with_row_index("turn")


def _to_label(
    reader: SampleReader,
    sample: Sample,
    frame: pl.DataFrame,
    side: str,
    drawn: pl.DataFrame,
    notes: list[str],
) -> pl.DataFrame:
    """One run's unlabelled answers to the drawn items."""
    name = sample.run.name
    own = frame.select(
        "item", "repeat", is_labelled=f"{side}is_labelled", chance=f"{side}inclusion_prob"
    )
    rows = own.filter(~pl.col("is_labelled")).join(drawn, "item")
    # Labels with no stated chance stand for themselves alone, so the draw is from the rest.
    rest = own.filter(~pl.col("is_labelled") | (pl.col("chance") < 1).fill_null(False))
    earlier = rest.filter("is_labelled")
    taken = pl.concat([earlier["item"], rows["item"]]).n_unique()
    chance = taken / max(rest["item"].n_unique(), 1)
    if rows.height and rest.height < own.height:
        notes.append(
            f"{counted(own.height - rest.height, 'answer')} of {quoted(name)} have labels with no "
            "inclusion_prob below 1. Beside a drawn sample, those stand only for themselves."
        )
    if earlier["chance"].n_unique() > 1:
        notes.append(
            f"The earlier labels of {quoted(name)} differ in inclusion_prob. The new ones are an "
            "even draw from the other answers, so the weights of the two are only approximate."
        )
    rows = rows.select(
        "turn", run=pl.lit(name), item="item", repeat="repeat", inclusion_prob=pl.lit(chance)
    )
    return _with_texts(reader, sample, rows, notes)


def _with_texts(
    reader: SampleReader, sample: Sample, rows: pl.DataFrame, notes: list[str]
) -> pl.DataFrame:
    run = sample.run
    texts = reader.query("item_texts", run=run.run_id, items=rows["item"].unique().to_list())
    hidden, width = [], rows.width
    for (name,), own in texts.partition_by("name", as_dict=True, maintain_order=True).items():
        if _OF_THE_JUDGE.search(folded(name)):
            hidden.append(name)
            continue
        is_free = folded(name) not in _RESERVED and name != "turn"
        own = own.select(
            "item", "repeat", pl.col("value").alias(name if is_free else f"{name}_text")
        )
        rows = rows.join(own, ["item", "repeat"], "left")
    if hidden:
        notes.append(f"Left out, as it may show the judge's view: {listing(hidden)}.")
    if rows.height and rows.width == width:
        notes.append(
            f"{quoted(run.name)} keeps no text of its answers, so labellers must find them by id. "
            "To include it, import the run with --keep-text --replace."
        )
    return rows


def _what_next(request: Request[Options], n_rows: int, n_drawn: int, n_items: int) -> str:
    drawn = f"{counted(n_rows, 'answer')} to label, on {n_drawn:,} of {counted(n_items, 'item')}."
    if (path := request.delivery.output) is None:
        return f"{drawn} Write them with -o labels.csv."
    return (
        f"{drawn} Fill in the column label, from the top, and run `selpred ingest "
        f"{shlex.quote(str(path))} --kind labels`."
    )


def _tables(findings: Findings, footnotes: Footnotes) -> list[Table]:
    table = layouts.first_rows(findings, _ROWS_SHOWN)

    def cut(column: Column) -> Column:
        if column.heading in ("run", "item"):
            return column
        cells = (" ".join(cell.split()) for cell in column.cells)
        short = [c if len(c) <= _LETTERS_SHOWN else f"{c[: _LETTERS_SHOWN - 1]}…" for c in cells]
        return replace(column, cells=short, optional=not column.numeric)

    title = f"The first {_ROWS_SHOWN} of {findings.frame.height:,} rows" if table.title else ""
    return [Table([cut(column) for column in table.columns[:-1]], title)]


ANALYSIS = Analysis(Options, sample, View(_tables))
