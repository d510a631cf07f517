"""Synthetic files in the layouts of real ones that the first release could not read."""

import json
import re
import shlex
from pathlib import Path

import pytest

TABLES = Path(__file__).parents[2] / "field" / "tables"


def accuracy(cli, name, *flags):
    asked = ("--metric", "accuracy", "--resamples", 0, "--format", "json")
    (row,) = json.loads(cli("evaluate", TABLES / name, *flags, *asked).stdout)["rows"]
    return row["estimate"]


def test_a_bundle_of_arrays_needs_no_flag(cli):
    assert accuracy(cli, "bundle.npz") == 0.75


def test_a_table_divided_by_spaces_has_two_columns(cli):
    assert accuracy(cli, "space.txt") == pytest.approx(2 / 3)


def test_files_whose_ids_restart_are_one_run_with_concat(cli):
    assert accuracy(cli, "subjects", "--concat") == 0.6


def test_grades_keyed_by_id_are_read_with_the_flags_that_the_refusal_prints(cli):
    message = cli("evaluate", TABLES / "results_by_id.json", code=1).output
    flags = re.search(r"--records results( --\S+ [\w=]+)*", message)[0]
    assert accuracy(cli, "results_by_id.json", *shlex.split(flags)) == 0.5
