"""The demo's data. All of it is synthetic, and the same on every call."""

from __future__ import annotations

import numpy as np
import polars as pl

_SEED = 7
_PASSAGES = 400
_QUESTIONS_PER_PASSAGE = 4
# How much harder than average each topic is.
_TOPICS = {"code": 0.0, "history": -0.4, "law": 0.3, "math": 0.5}


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-logit)))


def answers() -> dict[str, pl.DataFrame]:
    """Two models' graded answers to the same questions, which come in groups.

    The two are about as accurate. The candidate's confidence tracks its chance of being right
    more closely, except on law, where it says nothing.
    """
    random = np.random.default_rng(_SEED)
    passage = np.repeat(np.arange(_PASSAGES), _QUESTIONS_PER_PASSAGE)
    topic = random.integers(len(_TOPICS), size=_PASSAGES)[passage]
    size = len(passage)
    difficulty = np.array(list(_TOPICS.values()))[topic] + random.normal(0, 1.5, size)
    difficulty += random.normal(0, 0.8, _PASSAGES)[passage]
    luck = random.logistic(size=size)
    questions = pl.DataFrame(
        {
            "id": [f"q{number:04}" for number in range(size)],
            "group": [f"passage{number:03}" for number in passage],
            "topic": np.array(list(_TOPICS))[topic],
        }
    )
    is_law = (questions["topic"] == "law").to_numpy()
    runs = {}
    for name, insight in (("baseline", 0.3), ("candidate", np.where(is_law, 0.0, 0.9))):
        logit = 1.6 - difficulty + random.normal(0, 0.5, size)
        runs[name] = questions.with_columns(
            correct=pl.Series(logit + luck > 0),
            confidence=_sigmoid(0.8 + insight * logit + random.normal(0, 0.7, size)).round(3),
            agreement=random.binomial(5, _sigmoid(0.5 * logit)) / 5,
            brevity=random.random(size).round(3),
        )
    return runs
