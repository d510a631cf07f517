import pytest

import selpred


@pytest.fixture(scope="session")
def demo(demo_run):
    """The demo's store."""
    return selpred.open(demo_run[0] / "selpred-demo.duckdb")
