"""List the public surface of the installed selpred, one fact to a line.

To record a release, run this with that release installed, in an empty folder:

    python surface.py > COMMIT.txt
"""

import importlib
import inspect
import json
import shlex
from pathlib import Path

import click
import duckdb
from click.testing import CliRunner

import selpred
from selpred.cli.main import cli

MODULES = ("selpred", "selpred.signals", "selpred.policy", "selpred.guard")
STORE = "selpred-demo.duckdb"
FEW = "--resamples 200"
# One call for each shape of JSON, on the demo's store and the files of `write_inputs`.
CALLS = (
    "runs",
    f"evaluate baseline --by topic --metric all --save {FEW}",
    f"evaluate forecast-gaussian --by region {FEW}",
    f"curve baseline {FEW}",
    f"compare baseline candidate --by topic {FEW}",
    f"compare mine.csv other.csv --target-effect 0.05 {FEW}",
    f"compare graded graded {FEW}",
    f"ablate candidate {FEW}",
    "judge graded --by topic",
    f"report baseline candidate --signal confidence --max-risk 0.2 {FEW}",
    "sql 'SELECT 1 AS one'",
    f"calibrate chance candidate --feature confidence --feature topic -o chance.json {FEW}",
    "calibrate chance",
    f"threshold candidate --max-risk 0.2 --by topic --policy policy.json {FEW}",
    "apply policy.json mine.csv",
    f"gaps candidate --by topic --baseline baseline {FEW}",
    f"slices live {FEW}",
    "drift live --reference-until 2025-02-01 --max-age none --by topic",
    "drift live --reference-until 2025-02-01 --max-age none --timeline",
    "derive blend 'confidence + agreement'",
    "tag baseline area=all",
    "split baseline",
    "ingest mine.csv --dataset mine",
    "ingest mine.csv --dataset mine --append",
    "ingest tags.csv --kind tags --run mine",
    "ingest labels.csv --kind labels --run graded",
    "export backup",
    "ingest backup",
    "delete mine --signal blend",
    "migrate",
)
# The keys under these are the names of runs, files or columns.
KEYED_BY_DATA = ("counts.runs", "counts.forecasts", "counts.columns", "counts.columns.*")


def python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from _member(f"python {module.__name__}.{name}", getattr(module, name))


def _member(path, member):
    yield path
    if inspect.isfunction(member) or inspect.ismethod(member):
        yield from _signature(path, member)
    elif inspect.isclass(member):
        yield from _class(path, member)
    elif isinstance(member, str) and not path.endswith("__version__"):
        yield f"{path} = {member!r}"


def _class(path, cls):
    public = [getattr(selpred, name) for name in selpred.__all__]
    for base in cls.__mro__[1:]:
        if base in public or base.__module__ == "builtins":
            yield f"{path} is a {base.__name__}"
    yield from _signature(path, cls)
    fields = getattr(cls, "__dataclass_fields__", {})
    for name in sorted({*dir(cls), *fields}):
        if not name.startswith("_") and not hasattr(Exception, name):
            yield from _member(f"{path}.{name}", None if name in fields else getattr(cls, name))


def _signature(path, function):
    parameters = [
        p for p in inspect.signature(function).parameters.values() if not p.name.startswith("_")
    ]
    required = []
    for position, p in enumerate(parameters):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"{path} takes {p.kind.description}"
            continue
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{path}({p.name}) is at position {position}"
        if p.kind is not p.POSITIONAL_ONLY:
            yield f"{path}({p.name}) is a keyword"
        if p.default is p.empty:
            required.append(p.name)
        else:
            yield f"{path}({p.name}) defaults to {p.default!r}"
    yield f"{path} requires ({', '.join(required)})"


def commands():
    context = click.Context(cli)
    yield from _command("selpred", cli)
    for name in cli.list_commands(context):
        yield from _command(f"selpred {name}", cli.get_command(context, name))


def _command(path, command):
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    yield f"command {path} takes {[(p.nargs, p.required) for p in arguments]}"
    options = [p for p in command.params if isinstance(p, click.Option)]
    yield f"command {path} requires {[p.opts[-1] for p in options if p.required]}"
    for option in options:
        about = option.to_info_dict()
        for flag in (*option.opts, *option.secondary_opts):
            start = f"command {path} {flag}"
            yield f"{start} {'is a switch' if option.is_flag else 'takes a value'}"
            if option.multiple:
                yield f"{start} repeats"
            if isinstance(about["default"], str | int | float) and not option.is_flag:
                yield f"{start} defaults to {about['default']!r}"
            for choice in about["type"].get("choices", ()):
                yield f"{start} accepts {choice}"


def sql():
    """The views and macros of the store in this folder, as another DuckDB client sees them."""
    with duckdb.connect(STORE, read_only=True) as store:
        public = "schema_name = 'main' AND database_name = current_database() AND NOT internal"
        views = store.sql(f"SELECT view_name, [] FROM duckdb_views() WHERE {public}").fetchall()
        macros = f"SELECT function_name, parameters FROM duckdb_functions() WHERE {public}"
        for name, parameters in sorted([*views, *store.sql(macros).fetchall()]):
            call = f"({', '.join(parameters)})" if parameters else ""
            arguments = f"({', '.join(repr('') for _ in parameters)})" if parameters else ""
            columns = store.sql(f"DESCRIBE FROM {name}{arguments}").fetchall()
            for position, (column, kind, *_) in enumerate(columns):
                yield f"sql {name}{call} column {position} is {column} {kind}"


def write_inputs():
    for name, every in (("mine", 5), ("other", 4)):
        rows = "".join(f"q{n},0.{50 + n},{int(n % every > 0)},law\n" for n in range(40))
        Path(f"{name}.csv").write_text(f"id,confidence,correct,topic\n{rows}")
    Path("tags.csv").write_text("id,level\nq0,hard\n")
    Path("labels.csv").write_text("id,annotator,label\nanswer0000,second,PASS\n")
    questions = ["NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure"]
    questions += ["Concentrating", "Moving"]
    people = [
        {
            "participant_id": n,
            "success": True,
            "ground_truth_items": {q: (n + k) % 4 for k, q in enumerate(questions)},
            "predicted_items": {q: n * k % 4 for k, q in enumerate(questions)},
            "item_signals": {q: {"llm_evidence_count": n + k} for k, q in enumerate(questions)},
        }
        for n in range(6)
    ]
    experiments = [{"results": {"mode": mode, "results": people}} for mode in ("zero", "few")]
    artifact = {"run_metadata": {"run_id": "r"}, "experiments": experiments}
    Path("artifact.json").write_text(json.dumps(artifact))


def documents():
    """The JSON keys of every verb. It changes the demo's store, which must be in this folder."""
    write_inputs()
    for call in CALLS:
        printed = _run(f"{call} --format json")
        yield from _keys(f"json {call}:", "", json.loads(printed))
    one = "evaluate-artifact --confidence llm --bootstrap-resamples 50 --output -"
    one += " --input artifact.json --mode zero"
    for call in (one, f"{one} --input artifact.json --mode few"):
        yield from _keys(f"json {call}:", "", json.loads(_run(call)))
    for name in ("chance.json", "policy.json"):
        yield from _keys(f"json {name}:", "", json.loads(Path(name).read_text()))


def _run(call):
    runner = CliRunner(env={"SELPRED_DB": STORE})
    outcome = runner.invoke(cli, shlex.split(call), catch_exceptions=False)
    assert outcome.exit_code == 0, f"{call}: {outcome.output}"
    return outcome.stdout


def _keys(start, path, value):
    if isinstance(value, list):
        for entry in value:
            yield from _keys(start, f"{path}[]", entry)
    elif isinstance(value, dict):
        for key, entry in value.items():
            inner = f"{path}.{'*' if path in KEYED_BY_DATA else key}".lstrip(".")
            yield f"{start} {inner}"
            yield from _keys(start, inner, entry)


if __name__ == "__main__":
    _run("demo")
    print("\n".join(dict.fromkeys([*python(), *commands(), *sql(), *documents()])))
