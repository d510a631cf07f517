"""Which results of a promptfoo file are of the same test."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from typing import Any

import polars as pl

from selpred.errors import InputError
from selpred.ingest.logs.promptfoo.results import text_at, variables_of
from selpred.ingest.logs.values import as_count, dig, identifier, text_series

FORMAT = "promptfoo"


class Tests:
    """The tests of a file, whose dataset depends on all of them."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    def see(self, item: str, digest: str) -> None:
        self.digests[item] = min(digest, self.digests.get(item, digest))

    def dataset(self) -> str:
        """Test ids are positions, so only files with the same tests in the same places may pair."""
        if all(item == digest for item, digest in self.digests.items()):
            return FORMAT
        return f"{FORMAT}-{_digest(self.digests)[:8]}"


class Items:
    """The items of one prompt and provider."""

    def __init__(self, tests: Tests) -> None:
        # The key that they come from.
        self.key = "repeatGroupId"
        self._tests = tests
        self._seen: Counter[str] = Counter()
        # For tests with no vars: the first position of each.
        self._positions: dict[str, int] = {}

    def identify(self, row: dict[str, Any], place: str) -> tuple[str, int]:
        """The item and the repeat. The item is final only after `renamed`."""
        variables, position = variables_of(row), as_count(row.get("testIdx"))
        item = digest = _digest(variables)
        if not variables:
            digest = _digest([dig(row, "testCase", key) for key in ("description", "assert")])
        if row.get("repeatGroupId") is not None:
            item = identifier(row["repeatGroupId"], place, "repeatGroupId")
            repeat = as_count(row.get("repeatIndex", 0))
            self._tests.see(item, digest)
        else:
            # testIdx changes with each repeat, so the inputs are what identifies a test.
            if variables or position is None:
                self.key = "testCase.vars"
                self._tests.see(item, item)
            else:
                self.key = "testIdx"
                self._tests.see(f"test-{position}", digest)
                prompt = text_at(row, "prompt", "raw")
                holds_inputs = prompt and prompt != dig(row, "prompt", "label")
                item = _digest([digest, prompt if holds_inputs else position])
                self._positions[item] = min(position, self._positions.get(item, position))
            repeat = as_count(row.get("repeatIndex", self._seen[item]))
            self._seen[item] += 1
        if repeat is None:
            raise InputError(f"{place}: repeatIndex is not a whole number from 0.", "Fix it.")
        return item, repeat

    def renamed(self) -> pl.Expr:
        """A test with no vars is known by its position, as its prompt differs from run to run."""
        names = text_series([f"test-{position}" for position in self._positions.values()])
        return pl.col("item").replace(text_series(list(self._positions)), names)


def _digest(value: Any) -> str:
    """Released stores have these as items, so it can't give way to `values.digest`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
