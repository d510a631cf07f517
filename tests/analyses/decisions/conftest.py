import numpy as np
import polars as pl
import pytest


@pytest.fixture
def graded():
    """Synthetic independent answers whose chance of error is 0.6 - 0.55 * confidence."""

    def make(size=3000, seed=0, prefix="q"):
        random = np.random.default_rng(seed)
        confidence = random.random(size)
        correct = random.random(size) >= 0.6 - 0.55 * confidence
        return pl.DataFrame(
            {
                "id": [f"{prefix}{row:05}" for row in range(size)],
                "topic": random.choice(["art", "law", "math"], size),
                "prediction": np.where(correct, "yes", "no"),
                "truth": "yes",
                "confidence": confidence,
                "votes": (confidence * 3 + random.random(size) * 3).round(),
            }
        )

    return make
