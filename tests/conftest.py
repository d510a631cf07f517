import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """Real data and oracle values, which are kept beside the repository and not in it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the outside data folder, ../shared, is absent")
    return folder


@pytest.fixture(scope="session")
def cases():
    return ROOT / "tests" / "cases"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A folder in which `selpred demo` has run. Copy what you change."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "selpred", "demo"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder, so the default store is its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SELPRED_DB", raising=False)


@pytest.fixture
def store(tmp_path):
    """The store that the command line uses too."""
    import selpred

    return selpred.open(tmp_path / "selpred.duckdb")


@pytest.fixture
def cli():
    """Run the command line in this process: cli("runs", "--format", "json", code=0)."""
    from click.testing import CliRunner

    from selpred.cli.main import cli as command

    def run(*arguments, code=0, input=None):
        words = [str(argument) for argument in arguments]
        outcome = CliRunner().invoke(command, words, input=input, catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome

    return run
