import gc
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from filelock import FileLock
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

# As the command line does. Each core has a worker already, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(200_000)


def pytest_collection_finish():
    """Spare later collections the objects of the imported libraries."""
    gc.freeze()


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
def demo_run(tmp_path_factory, worker_id):
    """A folder in which `selpred demo` has run, and what it printed. Copy what you change.

    The first worker to ask runs the demo, and each takes a copy.
    """
    from click.testing import CliRunner

    from selpred.cli.main import cli as command

    own = tmp_path_factory.getbasetemp()
    common = own if worker_id == "master" else own.parent
    original, printed = common / "demo-original", common / "demo.txt"
    with FileLock(common / "demo.lock"):
        if not printed.exists():
            original.mkdir(exist_ok=True)
            environment = {"SELPRED_DB": os.fspath(original / "mine.duckdb"), "COLUMNS": "80"}
            with chdir(original):
                done = CliRunner().invoke(
                    command, ["demo"], env=environment, catch_exceptions=False
                )
            assert done.exit_code == 0, done.output
            printed.write_bytes(done.stdout_bytes)
    return shutil.copytree(original, own / "demo"), printed.read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def demo(demo_run):
    """The demo's folder."""
    return demo_run[0]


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


@pytest.fixture(scope="session")
def qa_answers(shared):
    """The llm-confidence answers outside HaluEval, on the 3,759 items that all models have."""
    import polars as pl

    rows = pl.read_csv(
        shared / "data/llm-confidence/llm-confidence-correct.csv.gz", infer_schema_length=None
    )
    rows = rows.filter(pl.col("qset") != "halu_eval_qa").with_columns(
        id=pl.format("{}/{}", "qset", "question_id")
    )
    return rows.filter(pl.len().over("id") == 11)


@pytest.fixture(scope="session")
def qa(qa_answers, tmp_path_factory):
    """A store with those answers, a run per model. Write nothing to it."""
    import selpred

    store = selpred.open(tmp_path_factory.mktemp("qa") / "qa.duckdb")
    store.ingest(qa_answers.drop("question_id"), run_by="llm")
    return store
