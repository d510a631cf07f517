"""The demo's data. All of it is synthetic, and the same on every call."""

from __future__ import annotations

from datetime import datetime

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


def claims() -> pl.DataFrame:
    """Four months of a live model's calibrated claims, until billing answers go wrong in March."""
    random, size = np.random.default_rng(_SEED + 1), 3600
    minutes = np.sort(random.choice(120 * 24 * 60, size, replace=False))
    topic = random.choice(["billing", "shipping"], size)
    confidence = random.beta(6, 1.5, size).round(3)
    is_broken = (topic == "billing") & (minutes > 74 * 24 * 60)
    return pl.DataFrame(
        {
            "id": [f"claim{number:04}" for number in range(size)],
            "time": np.datetime64(datetime(2025, 1, 1)) + minutes.astype("timedelta64[m]"),
            "topic": topic,
            "confidence": confidence,
            "correct": random.random(size) < confidence - 0.3 * is_broken,
        }
    )


def forecasts() -> dict[str, pl.DataFrame]:
    """Two forecasters of the same outcomes.

    The ensemble is calibrated but vague. The Gaussian knows more, and is too sure on the coast.
    """
    random, size = np.random.default_rng(_SEED + 2), 600
    region = random.choice(["coast", "hills", "plains"], size)
    spread = random.uniform(0.6, 2.0, size)
    season, weather = random.normal(15, 5, size), random.normal(0, 1.5, size)
    records = pl.DataFrame(
        {
            "id": [f"day{number:03}" for number in range(size)],
            "region": region,
            "outcome": (season + weather + random.normal(0, spread)).round(2),
        }
    )
    draws = season[:, None] + np.hypot(spread, 1.5)[:, None] * random.normal(size=(size, 50))
    return {
        "forecast-gaussian": records.with_columns(
            mean=(season + weather).round(2),
            sd=(spread * np.where(region == "coast", 0.45, 1.0)).round(2),
        ),
        "forecast-ensemble": records.with_columns(draws=pl.Series(draws.round(2).tolist())),
    }


def verdicts() -> pl.DataFrame:
    """A lenient judge's verdicts, of which a third come with a synthetic label."""
    random, size = np.random.default_rng(_SEED + 3), 1500
    topic = random.choice(["code", "summary"], size)
    quality = random.normal(0.35, 1, size)
    impression = quality + 0.4 + 0.5 * (topic == "code") + random.normal(0, 0.6, size)
    words = [np.where(score > 0, "PASS", "FAIL") for score in (impression, quality)]
    return pl.DataFrame(
        {
            "id": [f"answer{number:04}" for number in range(size)],
            "topic": topic,
            "judge": words[0],
            "confidence": _sigmoid(2.2 * np.abs(impression)).round(3),
            "label": words[1],
        }
    ).with_columns(pl.when(pl.Series(random.random(size) < 1 / 3)).then("label"))


def runs() -> dict[str, tuple[str, pl.DataFrame]]:
    """Every run of the demo, with its dataset."""
    return {
        **{name: ("demo", table) for name, table in answers().items()},
        "live": ("demo-live", claims()),
        **{name: ("demo-forecasts", table) for name, table in forecasts().items()},
        "graded": ("demo-judged", verdicts()),
    }
