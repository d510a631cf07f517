"""Help where people look: --help, and docstrings."""

import inspect
import re
import shutil
from pathlib import Path

import pytest
from samples import answers

import selpred
from selpred.cli.main import SECTIONS
from selpred.ingest.options import ReadOptions
from selpred.metrics import judges, registry
from selpred.metrics.glossary import GLOSSARY

METHODS = {
    name: method
    for owner in (selpred.Store, selpred.Result)
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
} | {"open": selpred.open}


@pytest.mark.parametrize("name", METHODS)
def test_a_docstring_names_every_parameter_and_no_other_and_has_an_example(name):
    text, _, example = inspect.getdoc(METHODS[name]).partition("\n\nExample:\n")
    taken = set(inspect.signature(METHODS[name]).parameters) - {"self"}
    taken |= set(ReadOptions.__annotations__) if "reading" in taken else set()
    assert sorted(re.findall(r"^    (\w+): ", text, re.MULTILINE)) == sorted(taken)
    assert f".{name}(" in example
    compile(inspect.cleandoc("\n" + example), name, "exec")


def test_the_list_of_commands_cuts_no_line_short(cli):
    text = cli("--help").stdout
    assert "..." not in text.partition("Options:")[2]
    assert all(f"\n  {verb} " in text for verbs in SECTIONS.values() for verb in verbs)


@pytest.mark.parametrize("verb", ["evaluate", "compare", "threshold", "report", "ingest"])
def test_a_verbs_own_flags_come_first_and_the_reading_flags_last(cli, verb):
    headings = re.findall(r"^(\w[\w ]*):$", cli(verb, "--help").stdout, re.MULTILINE)
    assert (headings[0], headings[-1]) == ("Options", "Reading a file")


def test_the_help_of_evaluate_lists_every_metric_and_only_metrics(cli):
    listed = {name for meanings in GLOSSARY.values() for name in meanings}
    assert listed >= {*registry.names(), *judges.METRICS}
    text = cli("evaluate", "--help").stdout
    for name in listed:
        assert f"\n  {name} " in text
        example = re.sub("[TA]$", "0.5", name.replace("K", "2"))
        assert registry.MetricChoice().get(example).name == example


def test_a_list_of_runs_is_taken_as_several(store):
    store.ingest(answers(0), run="a")
    store.ingest(answers(1), run="b")
    both = store.evaluate(["a", "b"], resamples=0).frame
    assert both.equals(store.evaluate("a", "b", resamples=0).frame)


def test_the_demos_files_replace_none_of_the_users(cli):
    cli("demo", "--csv")
    cli("demo", "--csv")
    shutil.copy("baseline.csv", "candidate.csv")
    assert "candidate.csv is a file of your own" in cli("demo", "--csv", code=1).stderr
    assert Path("candidate.csv").read_bytes() == Path("baseline.csv").read_bytes()
