from __future__ import annotations

from typing import Any

import click

from selpred.cli import options, verbs
from selpred.metrics.glossary import GLOSSARY


class _WithMetrics(verbs.Verb):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, meanings in GLOSSARY.items():
            with formatter.section(f"Metrics: {heading.lower()}"):
                formatter.write_dl(list(meanings.items()))


@verbs.verb("evaluate", cls=_WithMetrics)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=options.run_names)
@click.option(
    "--require",
    multiple=True,
    metavar="BOUND",
    help='Exit 3 unless every row meets a bound, such as "augrc<=0.05" or '
    '"accuracy.ci_low>=0.9". Repeatable.',
)
@click.option("--check", is_flag=True, help="Act as a gate on the bounds of --require.")
def command(runs: tuple[str, ...], **keywords: Any) -> None:
    """Metrics with intervals, for each run, signal and cohort.

    A RUN is a stored name, a glob, RUN@SIGNAL, or a file, which is read without being stored.

    \b
    Example:
      selpred evaluate predictions.csv
      selpred evaluate 'gpt-*' --signal confidence --metric augrc --by topic
      selpred evaluate forecasts.csv --interval 0.5 --by region
    """
    verbs.run("evaluate", *runs, **keywords)
