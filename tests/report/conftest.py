import os
from contextlib import chdir

import pytest
from click.testing import CliRunner

import selpred
from selpred.cli.main import cli


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder in which `selpred demo` ran, which tests leave as it is, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    with chdir(folder):
        environment = {"SELPRED_DB": os.fspath(folder / "mine.duckdb")}
        outcome = CliRunner().invoke(cli, ["demo"], env=environment, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return folder, outcome.stdout


@pytest.fixture(scope="session")
def demo(demo_run):
    return selpred.open(demo_run[0] / "selpred-demo.duckdb")
