import numpy as np
import polars as pl


def test_gaussians_of_one_sd_tie_whatever_their_means(store):
    means = np.random.default_rng(0).normal(0, 50, 200)
    table = pl.DataFrame({"id": range(200), "mean": means, "sd": 0.5, "outcome": means + 1})
    assert store.curve(table, resamples=0).frame.height == 1
