import inspect
import os
import subprocess
import sys

import click
import pytest
from samples import answers, printed

import selpred
from selpred.cli.main import cli as group
from selpred.ingest.options import ReadOptions

VERBS = group.list_commands(click.Context(group))


def command(verb):
    return group.get_command(click.Context(group), verb)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("verb", VERBS)
def test_every_help_has_an_example(cli, verb):
    assert f"selpred {verb}" in cli(verb, "--help").stdout.split("Example")[1]


@pytest.mark.parametrize("verb", [verb for verb in VERBS if verb != "demo"])
def test_each_verb_is_a_method_and_each_flag_its_keyword(verb):
    keywords = inspect.signature(getattr(selpred.Store, verb.replace("-", "_"))).parameters
    flags = {option.name for option in command(verb).params if isinstance(option, click.Option)}
    accepted = {*keywords, *(ReadOptions.__annotations__ if "reading" in keywords else ())}
    assert flags - {"db", "format"} <= accepted


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from selpred.cli.main import cli; cli(['--help'], standalone_mode=False); "
        "heavy = {'duckdb', 'polars', 'pyarrow', 'numpy', 'scipy', 'rich', 'matplotlib'}; "
        "print(heavy & {*sys.modules})"
    )
    assert python(code).endswith("set()\n")


def test_version_names_the_kernel_and_the_way_to_the_fast_one():
    shown = python("from selpred.cli.main import cli; cli(['--version'])", SELPRED_KERNEL="numpy")
    assert f"selpred {selpred.__version__}, numpy kernel" in shown
    assert "C compiler" in shown


def test_exit_codes_tell_errors_usage_and_failed_checks_apart(store, cli):
    store.ingest(answers(), run="a")
    assert 'Did you mean "compare"' in cli("compar", code=2).stderr
    assert cli("evaluate", "b", code=1).stderr.startswith('error: there is no run or file "b"')
    cli("evaluate", "a", "--level", 2, code=2)
    cli("evaluate", "a", "--check", code=2)
    failed = cli(
        "evaluate", "a", "--check", "--require", "augrc<=0.001", "--format", "json", code=3
    )
    assert "check failed: a@confidence: augrc is" in failed.stderr
    assert printed(failed)["rows"]


def test_the_store_comes_from_the_flag_then_the_environment(cli, tmp_path, monkeypatch):
    answers().write_csv("a.csv")
    monkeypatch.setenv("SELPRED_DB", "from-environment.duckdb")
    cli("ingest", "a.csv")
    cli("ingest", "a.csv", "--db", "from-flag.duckdb")
    assert {path.name for path in tmp_path.glob("*.duckdb")} == {
        "from-environment.duckdb",
        "from-flag.duckdb",
    }


def test_a_stored_run_wins_over_a_file_and_names_may_hold_globs_and_at_signs(store):
    answers(groups=2).write_csv("x.csv")
    for groups, name in enumerate(["x.csv", "x*", "me@home"], start=3):
        store.ingest(answers(groups=groups), run=name, dataset=name)
    sizes = [
        store.evaluate(name, resamples=0).counts["rows"]
        for name in ("x.csv", "./x.csv", "x*", "me@home", "me@home@noise")
    ]
    assert sizes == [9, 6, 12, 15, 15]


def test_two_files_of_one_name_are_compared_without_a_store(cli, tmp_path):
    for seed, folder in enumerate(("old", "new")):
        (tmp_path / folder).mkdir()
        answers(seed).write_csv(f"{folder}/predictions.csv")
    (first, *_) = printed(
        cli("compare", "old/predictions.csv", "new/predictions.csv", "--format", "json")
    )["rows"]
    assert (first["baseline"], first["run"]) == ("old/predictions.csv", "new/predictions.csv")
    assert not list(tmp_path.glob("*.duckdb*"))
    named = selpred.open().compare("old/predictions.csv", answers(), run="x", resamples=0)
    assert named.frame.select("baseline", "run").row(0) == ("x/predictions", "x/table")


def test_a_formula_may_start_with_a_minus_and_a_query_with_a_comment(store, cli):
    store.ingest(answers(), run="a")
    cli("derive", "quiet", "-noise")
    query = "-- the lowest value\nSELECT min(value) < 0 AS negative FROM signals"
    assert printed(cli("sql", query, "--format", "json"))["rows"] == [{"negative": True}]
    assert "true" in cli("sql", "-", input=query).stdout


def test_the_shell_completes_verbs_flags_and_runs(store):
    from click.shell_completion import ShellComplete

    def completed(*words):
        shell = ShellComplete(group, {}, "selpred", "_SELPRED_COMPLETE")
        return [(item.value, item.type) for item in shell.get_completions([*words[:-1]], words[-1])]

    assert completed("compare", "ba") == [("ba", "file")]
    store.ingest(answers(), run="baseline")
    assert completed("compare", "ba") == [("baseline", "plain")]
    assert completed("comp") == [("compare", "plain")]
    assert completed("compare", "--inters") == [("--intersection", "plain")]


def test_the_slow_kernel_says_so_and_gives_the_same_bytes(store, cli, monkeypatch):
    store.ingest(answers(abstain=0.2), run="a")
    arguments = ["evaluate", "a", "--by", "topic", "--resamples", 200, "--format", "json"]
    native = cli(*arguments)
    monkeypatch.setenv("SELPRED_KERNEL", "numpy")
    slow = cli(*arguments)
    assert "C compiler" in slow.stderr
    assert slow.stdout_bytes == native.stdout_bytes
