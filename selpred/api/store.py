"""`Store`: every verb, as a method."""

from __future__ import annotations

from selpred.api.artifacts import Artifacts
from selpred.api.decisions import Decisions
from selpred.api.ingestion import Ingestion
from selpred.api.judging import Judging
from selpred.api.monitoring import Monitoring
from selpred.api.reports import Reports
from selpred.api.selective import SelectivePrediction
from selpred.api.transfer import Transfer
from selpred.api.upkeep import Upkeep


class Store(
    Ingestion,
    SelectivePrediction,
    Decisions,
    Judging,
    Monitoring,
    Reports,
    Upkeep,
    Transfer,
    Artifacts,
):
    """A selpred store. Each command is the method of its name, and each flag a keyword.

    It holds no connection, so there is nothing to close, and other processes can use the file
    between calls.
    """
