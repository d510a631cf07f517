"""`Store`: every verb, as a method."""

from __future__ import annotations

from selpred.api.keywords import documented
from selpred.api.verbs.artifact import Artifacts
from selpred.api.verbs.decisions import Decisions
from selpred.api.verbs.ingest import Ingestion
from selpred.api.verbs.items import Listing
from selpred.api.verbs.judging import Judging
from selpred.api.verbs.manage import Managing
from selpred.api.verbs.many_runs import ManyRuns
from selpred.api.verbs.monitoring import Monitoring
from selpred.api.verbs.reports import Reports
from selpred.api.verbs.selective import SelectivePrediction


@documented
class Store(
    Ingestion,
    SelectivePrediction,
    ManyRuns,
    Listing,
    Decisions,
    Judging,
    Monitoring,
    Reports,
    Managing,
    Artifacts,
):
    """A selpred store. Each command is the method of its name, and each flag a keyword.

    It holds no connection, so there is nothing to close, and other processes can use the file
    between calls.
    """
