"""The agreement among the several samples that a task with `repeats` draws for each document."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from selpred.ingest.logs import agreement
from selpred.ingest.logs.logprobs import answer_in
from selpred.ingest.logs.values import as_count, dig, list_at

_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


class Votes:
    """The log has only the final answer, so each sample's is extracted as the filter did."""

    def __init__(self, config: Any, filter_name: str) -> None:
        """`config` is the task's entry in the results file, or None."""
        pipelines = (f for f in list_at(config, "filter_list") if dig(f, "name") == filter_name)
        steps = {str(dig(s, "function")): s for s in list_at(next(pipelines, None), "filter")}
        self._most = as_count(dig(steps, "take_first_k", "k"))
        self._position = dig(steps, "regex", "group_select")
        self._pattern = None
        with contextlib.suppress(TypeError, re.error):
            self._pattern = re.compile(dig(steps, "regex", "regex_pattern"))

    def agreement(self, answer: str, samples: list[Any]) -> float | None:
        """The share of the other samples that gave the answer, or None if not even one did."""
        texts = [sample if isinstance(sample, str) else "" for sample in samples[: self._most]]
        answer = answer.strip()
        same = sum(text.strip() == answer or self._gives(text, answer) for text in texts)
        return agreement.among(same, len(texts))

    def _gives(self, text: str, answer: str) -> bool:
        if self._pattern is not None:
            found = self._pattern.findall(text)
            at = self._position if type(self._position) is int else 0
            match = found[at] if -len(found) <= at < len(found) else ""
            match = match if isinstance(match, str) else next(filter(None, match), "")
            return match.strip().casefold() == answer.casefold()
        stated = answer_in(text)
        if _NUMBER.fullmatch(answer):
            last = _NUMBER.findall(stated or text)[-1:]
            return [number.replace(",", "") for number in last] == [answer.replace(",", "")]
        return (stated or "").strip("()").casefold() == answer.strip("()").casefold()
