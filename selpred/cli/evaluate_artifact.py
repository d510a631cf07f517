from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from selpred import model
from selpred.api.verbs.artifact import DEFAULT_GRID
from selpred.cli import options
from selpred.model import DEFAULT_SEED
from selpred.render.escaping import for_terminal
from selpred.render.tables import with_interval

_SHOWN = ("cmax", "aurc_full", "augrc_full")


@click.command()
@click.option(
    "--input",
    multiple=True,
    required=True,
    type=click.Path(),
    help="A run artifact. Give it twice for a paired comparison, second minus first.",
)
@click.option("--mode", multiple=True, help="Such as few_shot. Once, or once per input.")
@click.option(
    "--loss", type=click.Choice(["abs_norm", "abs"]), default="abs_norm", show_default=True
)
@click.option(
    "--confidence",
    multiple=True,
    metavar="SIGNAL",
    help="A built-in signal, `default` (llm and total_evidence) or `all`; or, with --calibration, "
    "calibrated, calibrated:SIGNAL or verbalized_calibrated.",
)
@click.option("--calibration", type=click.Path(), help="A calibrator file.")
@click.option(
    "--coverage-grid",
    default=",".join(map(str, DEFAULT_GRID)),
    callback=options.number_list,
    metavar="LIST",
    help="Coverages at which to read the error. Default: 0.1,0.2,...,0.9.",
)
@click.option("--area-coverage", default=0.5, show_default=True, help="Where the cut areas stop.")
@click.option("--bootstrap-resamples", default=model.DEFAULT_RESAMPLES, show_default=True)
@click.option("--seed", default=DEFAULT_SEED, metavar="N", show_default=True, help="Random seed.")
@click.option("--intersection-only", is_flag=True, help="Compare the participants in both inputs.")
@click.option(
    "-o",
    "--output",
    type=click.Path(allow_dash=True),
    help="The JSON file, or - for standard output. Default: a new file in data/outputs/.",
)
def command(output: str | None, **keywords: Any) -> None:
    """Evaluate PHQ-8 artifacts with their own evaluator's flags and output.

    \b
    Example:
      selpred evaluate-artifact --input run.json --mode few_shot --output metrics.json
    """
    from selpred.api.store import Store

    if output == "-":
        click.echo(json.dumps(Store().evaluate_artifact(**keywords), indent=2))
        return
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    output = output or f"data/outputs/selective_prediction_metrics_{stamp}.json"
    for line in _summary(Store().evaluate_artifact(**keywords, output=output)):
        click.echo(for_terminal(line))
    click.echo(for_terminal(f"Wrote {output}."), err=True)


def _summary(document: dict[str, Any]) -> Iterator[str]:
    population, deltas = document["population"], document["comparison"]["deltas"]
    yield (
        f"{population['participants_included']} participants included, "
        f"{population['participants_failed']} failed. Loss: {document['loss']['name']}."
    )
    for signal, variant in document["confidence_variants"].items():
        yield ""
        blocks = list(variant.values()) if deltas else [variant]
        for about, block in zip(document["inputs"], blocks, strict=True):
            yield f"{signal}, {about['mode']}"
            intervals = block.get("bootstrap", {}).get("ci95", {})
            yield from (_line(key, block[key], intervals.get(key)) for key in _SHOWN)
        if deltas:
            yield f"{signal}, second minus first"
            for key in _SHOWN:
                yield _line(key, deltas[signal][key]["delta"], deltas[signal][key]["ci95"])


def _line(name: str, value: float, interval: list[float] | None) -> str:
    low, high = interval or (None, None)
    return f"  {name:<11} {with_interval({'estimate': value, 'ci_low': low, 'ci_high': high}, 4)}"
