"""The columns that describe a run, such as its model and commit, where they are constant in it."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

import polars as pl

# The manifest's key for a column of each name. Of two columns for one key, the first holds.
KEYS = {
    **dict.fromkeys(("model", "llm", "model_name", "model_id"), "model"),
    **dict.fromkeys(("git_commit", "commit", "git_sha", "commit_sha", "commit_hash"), "git_commit"),
    **dict.fromkeys(("git_hash", "commit_id", "git_revision", "git_rev", "sha"), "git_commit"),
    **dict.fromkeys(("created_at", "run_date", "eval_date", "date", "time"), "created_at"),
    **{
        name: name
        for name in (
            *(
                "mode",
                "task",
                "run_id",
                "git_dirty",
                "branch",
                "git_branch",
                "dataset",
                "benchmark",
            ),
            *("agent", "agent_name", "provider", "system", "experiment", "checkpoint", "seed"),
            *("version", "model_version", "prompt_version", "temperature", "environment"),
        )
    },
}


class Constants:
    """Follows one run's describing columns from batch to batch."""

    def __init__(self) -> None:
        self._values: dict[str, Any] | None = None

    def see(self, *frames: pl.DataFrame) -> None:
        """The batch's tags and signals, and its time."""
        names = KEYS if self._values is None else self._values
        columns = {name: f[name] for f in frames for name in names.keys() & f.schema.keys()}
        found = {
            name: column[0]
            for name, column in columns.items()
            if not column.has_nulls() and (column == column[0]).all() and column[0] == column[0]
        }
        earlier = found if self._values is None else self._values
        self._values = {name: value for name, value in found.items() if earlier[name] == value}

    def manifest(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, key in KEYS.items():
            if (value := _as_json(key, (self._values or {}).get(name))) is not None:
                found.setdefault(key, value)
        return found


def _as_json(key: str, value: Any) -> Any:
    if key == "created_at":
        if isinstance(value, str):
            try:
                value = datetime.fromisoformat(value)
            except ValueError:
                return None
        if not isinstance(value, datetime):
            return None
        offset = value.utcoffset()
        return (value.replace(tzinfo=None) - (offset or timedelta())).isoformat()
    if key == "git_dirty":
        return {"true": True, "false": False, 1: True, 0: False}.get(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
