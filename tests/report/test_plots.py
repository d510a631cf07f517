import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from pages import HOSTILE
from samples import answers

import selpred
from selpred.render.plots import curves, panels

SIGNATURES = {"svg": b"<?xml", "png": b"\x89PNG", "pdf": b"%PDF"}
DRIFT = {"reference_until": "2025-02-01", "max_age": "none", "by": "topic"}


def texts(path):
    return [node.text for node in ElementTree.parse(path).iterfind(".//{*}text")]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def has_line(axes, x, y):
    drawn = (line.get_xydata() for line in axes.lines)
    return any(np.array_equal(points, np.column_stack([x, y])) for points in drawn)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("evaluate baseline candidate --metric ece", "share correct"),
        ("evaluate forecast-gaussian --metric crps", "PIT of forecast-gaussian"),
        ("curve baseline candidate", "oracle"),
        ("compare baseline candidate --metric augrc --by topic", "topic=law"),
        ("ablate candidate", "brevity"),
        ("judge graded", "ppi_tuned"),
        ("threshold candidate --max-risk 0.2 --by topic", "limit 0.2"),
        ("threshold candidate --max-risk 0.001", "not certifiable"),
        ("gaps candidate --by topic --target 0.8", "target"),
        ("slices live", "topic=billing"),
        ("slices baseline", "slices: nothing to draw"),
        ("drift live --reference-until 2025-02-01 --max-age none --by topic", "overconfidence"),
        ("drift candidate --reference baseline --by topic", "stated"),
        ("drift candidate --window topic --timeline", "history"),
    ],
)
def test_each_verb_draws_its_result(cli, demo, command, shown):
    printed = cli(*command.split(), "--db", demo.path, "--plot", "plot.svg")
    assert "Wrote plot.svg" in printed.stderr
    assert shown in texts("plot.svg")


def test_a_curve_is_drawn_at_its_own_points_with_its_band_and_oracle(demo):
    result = demo.curve("candidate", signal="agreement", resamples=200)
    selective, generalized = result.plot().axes
    coverage, risk, total = result.frame["coverage", "selective_risk", "generalized_risk"]
    assert has_line(selective, [0, *coverage], [risk[0], *risk])
    assert has_line(generalized, [0, *coverage], [0, *total])
    (band,) = selective.collections
    ends = {*result.frame["ci_low"], *result.frame["ci_high"]}
    assert set(band.get_paths()[0].vertices[:, 1]) == ends
    oracle = selective.lines[-1].get_xydata()
    assert oracle[oracle[:, 1] == 0, 0].max() == pytest.approx(1 - risk[-1])


def test_a_forest_shows_each_interval_and_marks_verdicts_by_shape_too(demo):
    result = demo.compare("baseline", "candidate", metric="augrc", by="topic")
    (axes,) = result.plot().axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    spans = {
        labels[int(start[1])]: (start[0], end[0])
        for lines in axes.collections
        for start, end in lines.get_segments()
    }
    law = result.frame.filter(cohort_value="law").row(0, named=True)
    assert len(spans) == 5
    assert spans["topic=law"] == (law["ci_low"], law["ci_high"])
    by_marker = {line.get_marker(): list(line.get_xdata()) for line in axes.lines}
    assert by_marker["s"] == [law["estimate"]]


def test_a_reliability_diagram_counts_its_bins(store):
    table = pl.DataFrame({"confidence": [0.15] * 4 + [0.95] * 6, "correct": [1, 0, 0, 0] + [1] * 6})
    axes = store.evaluate(table, resamples=0).plot().axes[-1]
    assert np.allclose(axes.collections[-1].get_offsets(), [[0.15, 0.25], [0.95, 1]])
    assert {"4", "6"} <= {text.get_text() for text in axes.texts}


def test_the_chosen_threshold_lies_on_the_held_out_curve(demo):
    result = demo.threshold("baseline", "candidate", signal="agreement", max_risk=0.25)
    row = result.frame.filter("recommended").row(0, named=True)
    figure = result.plot()
    assert has_line(figure.axes[0], [row["coverage"]], [row["risk"]])
    curve = figure.axes[0].lines[0].get_xydata()
    assert np.isclose(curve, [row["coverage"], row["risk"]]).all(axis=1).any()
    assert f"threshold {row['threshold']:g}" in legend(figure)


@pytest.mark.parametrize("timeline", [False, True])
def test_a_timeline_marks_the_moment_of_the_alarm(demo, timeline):
    first = demo.drift("live", **DRIFT).frame.filter(cohort_value="billing")["first_alarm_at"][0]
    billing, shipping = demo.drift("live", timeline=timeline, **DRIFT).plot().axes
    assert has_line(billing, [matplotlib.dates.date2num(first)] * 2, [0, 1])
    assert not shipping.texts


def test_calibrate_draws_the_signal_before_and_after(store):
    store.ingest(answers(groups=200), run="a")
    with pytest.raises(selpred.SelpredError, match="does not exist"):
        store.calibrate("chance", "a", feature="confidence", plot="nowhere/plot.svg")
    assert "chance" not in store.runs().frame["signals"][0]
    store.calibrate("chance", "a", feature="confidence", resamples=0, plot="plot.svg")
    assert [text for text in texts("plot.svg") if "@" in text] == ["a@confidence", "a@chance"]


@pytest.mark.parametrize("format", SIGNATURES)
def test_names_stay_text_and_files_repeat_whatever_the_settings(store, tmp_path, format):
    for seed, name in enumerate(HOSTILE):
        store.ingest(answers(seed), run=name)
    result = store.curve(*HOSTILE, resamples=0)
    result.plot(f"first.{format}")
    settings = {"text.usetex": True, "font.size": 30, "svg.fonttype": "path", "savefig.dpi": 20}
    with matplotlib.rc_context(settings):
        before = dict(dict.items(matplotlib.rcParams))
        result.plot(f"second.{format}")
        assert dict(dict.items(matplotlib.rcParams)) == before
    first, second = ((tmp_path / f"{n}.{format}").read_bytes() for n in ("first", "second"))
    assert first.startswith(SIGNATURES[format])
    assert first == second
    assert b"Date" not in first
    if format == "svg":
        assert set(HOSTILE) <= set(texts("first.svg"))


def test_a_figure_shows_in_a_notebook_without_pyplot_and_matplotlib_loads_late(demo):
    code = (
        "import sys, selpred\n"
        f"result = selpred.open({str(demo.path)!r}).curve('baseline', resamples=0)\n"
        "assert 'matplotlib' not in sys.modules\n"
        "assert result.plot()._repr_png_().startswith(b'\\x89PNG')\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_thinning_a_million_points_keeps_the_ends_and_every_spike():
    size = 1_000_000
    risk = np.random.default_rng(0).uniform(0.2, 0.3, size)
    risk[[123_456, 777_777]] = 0.9, 0.01
    points = pl.DataFrame({"coverage": np.arange(1, size + 1) / size, "selective_risk": risk})
    kept = curves.thinned(points)
    assert kept.height < 2000
    assert kept["coverage"].is_sorted()
    assert (kept.row(0), kept.row(-1)) == (points.row(0), points.row(-1))
    assert {0.9, 0.01} <= set(kept["selective_risk"])


def test_many_runs_and_cohorts_are_cut_short_and_the_picture_says_so(store):
    table = answers(groups=100).with_columns(kind=(pl.int_range(300) % 50).cast(pl.String) + "x")
    store.ingest(table, run="a")
    store.evaluate("a", by="kind", metric="risk", resamples=0, plot="forest.svg")
    assert "(first 40 of 51)" in " ".join(texts("forest.svg"))
    figure = store.curve("a", by="kind", resamples=0).plot()
    assert figure.axes[-1].get_title("left") == "40 more cohorts"


def test_long_names_stay_distinct_when_shortened():
    names = [f"{'x' * 60}{middle}{'y' * 60}" for middle in ("a", "b", "c")] + ["z" * 200, "z" * 201]
    short = panels.shortened(names)
    assert len(set(short)) == len(names)
    assert max(map(len, short)) < 60


def test_a_result_with_no_plot_and_a_bad_target_are_refused(store, tmp_path):
    store.ingest(answers(), run="a")
    with pytest.raises(selpred.UsageError, match="runs has no plot"):
        store.runs().plot()
    result = store.curve("a", resamples=0)
    with pytest.raises(selpred.UsageError, match=r"\.svg, \.png, \.pdf"):
        result.plot("plot.jpg")
    (tmp_path / "store.png").hardlink_to(store.path)
    with pytest.raises(selpred.SelpredError, match="will not be overwritten"):
        result.plot("store.png")
