import pytest

from selpred.stats import kernel


@pytest.fixture
def native(monkeypatch):
    """The C extension, whatever SELPRED_KERNEL says."""
    monkeypatch.delenv("SELPRED_KERNEL", raising=False)
    if not kernel.is_native():
        pytest.skip("the native kernel is not built")
    from selpred.stats import _native

    return _native


@pytest.fixture(params=["native", "numpy"])
def implementation(request, monkeypatch):
    """Runs a test on each of the two kernels."""
    if request.param == "native":
        request.getfixturevalue("native")
    else:
        monkeypatch.setenv("SELPRED_KERNEL", "numpy")
    return request.param
