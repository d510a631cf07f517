"""The `selpred` command: finds the verb, and turns errors into messages and exit codes."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from selpred._version import __version__
from selpred.analyses.catalog import CATALOG
from selpred.cli.verbs import SLOW_KERNEL
from selpred.errors import CheckError, SelpredError, UsageError, suggestion
from selpred.render.escaping import for_terminal

_OTHERS = {
    "Start": ("demo", "ingest", "runs"),
    "Analyse": ("sql",),
    "Decide": ("apply",),
    "Watch": (),
    "Manage": ("derive", "tag", "split", "set", "rename", "delete", "export", "migrate"),
    "PHQ-8": ("evaluate-artifact",),
}
# Each verb is the `command` of the module of its name, which is imported only when needed.
SECTIONS = {
    section: (*(verb for verb, entry in CATALOG.items() if entry.section == section), *others)
    for section, others in _OTHERS.items()
}

EXIT_ERROR, EXIT_USAGE, EXIT_CHECK_FAILED, EXIT_INTERRUPTED = 1, 2, 3, 130


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [verb for verbs in SECTIONS.values() for verb in verbs]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, self.list_commands(ctx), "Commands")
            ctx.fail(for_terminal(f"No such command {cmd_name!r}. {hint}"))
        module = importlib.import_module(f"selpred.cli.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        command.name = cmd_name
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, verbs in SECTIONS.items():
            commands = [(verb, self.get_command(ctx, verb)) for verb in verbs]
            with formatter.section(section):
                formatter.write_dl(
                    [(v, c.get_short_help_str(sys.maxsize)) for v, c in commands if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CheckError as failure:
            lines = failure.cause.splitlines()
            _stop(ctx, "\n".join(f"check failed: {line}" for line in lines), EXIT_CHECK_FAILED)
        except SelpredError as error:
            code = EXIT_USAGE if isinstance(error, UsageError) else EXIT_ERROR
            _stop(ctx, f"error: {error}", code)
        except KeyboardInterrupt:
            _stop(ctx, "interrupted", EXIT_INTERRUPTED)
        except MemoryError:
            _stop(ctx, "error: out of memory.\nAsk for fewer runs, rows or resamples.", EXIT_ERROR)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough; click ends quietly.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _stop(ctx, f"error: {place}{error.strerror or error}.", EXIT_ERROR)


def _stop(context: click.Context, message: str, code: int) -> None:
    click.echo("\n".join(map(for_terminal, message.split("\n"))), err=True)
    context.exit(code)


def _print_version(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:
        return
    from selpred.stats import kernel

    click.echo(f"selpred {__version__}, {kernel.kernel_description()}")
    if not kernel.is_native():
        click.echo(SLOW_KERNEL)
    context.exit()


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and which bootstrap kernel is in use.",
)
def cli() -> None:
    """Find out whether a model knows when it is wrong.

    \b
    Example:
      selpred demo
      selpred evaluate predictions.csv
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A name that the terminal can't encode must not cost the user the result.
            stream.reconfigure(errors="backslashreplace")
    # selpred does no large matrix algebra, and idle BLAS threads compete with its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes many objects and no garbage; looking for some takes a fifth of a short call.
    gc.set_threshold(200_000)
    # Freeing one large block teaches glibc to reuse smaller ones, and not to map each anew.
    bytes(16 * 2**20)
    try:
        # On Windows, click would turn the glob of runs '*' into the names of files.
        cli(prog_name="selpred", windows_expand_args=False)
    finally:
        gc.freeze()
