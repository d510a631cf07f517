import json
import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from stats.definitions import EVERY_READING, Arm, by_definition, make_arm, weights_of

from selpred.stats.curve import risk_coverage
from selpred.stats.resampling.bootstrap import observe, resample
from selpred.stats.resampling.tasks import Ranking, Reading, Sums

pytestmark = pytest.mark.usefixtures("implementation")


def read(signal, loss, *readings, abstained=0, correct=None):
    """Readings of independent rows."""
    n_rows = len(signal) + abstained
    signal, loss = (np.append(column, [np.nan] * abstained) for column in (signal, loss))
    groups = np.arange(n_rows, dtype=np.int32)
    task = Ranking.of(groups, groups < n_rows - abstained, signal, loss, correct, readings)
    return observe([task], n_rows)[0].tolist()


@pytest.mark.parametrize("losses", ["binary", "thirds", "signed", "continuous"])
@pytest.mark.parametrize(
    ("n_rows", "n_groups", "levels", "answer_rate"),
    [(0, 3, None, 1), (1, 4, None, 1), (6, 9, 2, 0.4), (20, 20, 4, 1), (45, 12, None, 0.8)],
)
def test_every_reading_matches_its_definition_on_literally_resampled_rows(
    losses, n_rows, n_groups, levels, answer_rate
):
    arm = make_arm(n_rows, n_rows, n_groups, levels=levels, losses=losses, answer_rate=answer_rate)
    tasks = [arm.ranking()]
    found = [*observe(tasks, n_groups), *resample(tasks, n_groups, seed=5, stop=9)[0]]
    weights = [np.ones(n_groups, dtype=int), *weights_of(n_groups, seed=5, stop=9)]
    for values, weight in zip(found, weights, strict=True):
        rows = arm.take(np.repeat(np.arange(n_rows), weight[arm.groups]))
        np.testing.assert_allclose(values, by_definition(rows, EVERY_READING), atol=1e-12, rtol=0)


def test_weights_act_as_copies_of_rows_on_a_long_curve():
    arm = make_arm(1, 6000, 900, losses="continuous")
    found = resample([arm.ranking()], 900, seed=2, stop=3)[0]
    for values, weight in zip(found, weights_of(900, seed=2, stop=3), strict=True):
        rows = arm.take(np.repeat(np.arange(6000), weight[arm.groups]))
        np.testing.assert_allclose(values, observe([rows.ranking()], 900)[0], atol=1e-11, rtol=0)


def test_optimal_aurc_holds_when_a_resample_is_several_times_the_data():
    groups = np.repeat(np.arange(3, dtype=np.int32), [3000, 2, 2])
    arm = make_arm(3, 3004, 3, losses="thirds", answer_rate=1)._replace(groups=groups)
    found = resample([arm.ranking([Reading("aurc_optimal")])], 3, seed=1, stop=60)[0][:, 0]
    weights = weights_of(3, seed=1, stop=60)
    assert weights[:, 0].max() == 3
    for value, weight in zip(found, weights, strict=True):
        loss = np.sort(np.repeat(arm.loss, weight[groups]))
        risk = np.cumsum(loss) / np.arange(1, len(loss) + 1)
        assert value == pytest.approx(np.trapezoid([risk[0], *risk]) / len(loss), abs=1e-12)


def test_a_reading_does_not_depend_on_the_others_asked_with_it():
    arm = make_arm(4, 3000, 400, losses="thirds")
    readings = [reading for reading in EVERY_READING if "aurc_a" not in reading.kind]
    tasks = [arm.ranking(readings), *(arm.ranking([reading]) for reading in readings)]
    together, *alone = resample(tasks, 400, seed=1, stop=20)
    np.testing.assert_array_equal(together, np.hstack(alone))


@pytest.mark.parametrize("levels", [None, 7])
def test_auroc_matches_scikit_learn_and_fixes_binary_augrc(levels):
    arm = make_arm(2, 5000, 600, levels=levels, answer_rate=1)
    auroc, augrc = observe([arm.ranking([Reading("auroc"), Reading("augrc")])], 600)[0]
    expected, accuracy = roc_auc_score(arm.correct, arm.signal), arm.correct.mean()
    assert auroc == pytest.approx(expected, abs=1e-13)
    closed_form = (1 - expected) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2
    assert augrc == pytest.approx(closed_form, abs=1e-13)


def test_partial_credit_counts_as_a_weighted_positive_and_negative():
    arm = make_arm(2, 2000, 600, levels=30, losses="continuous", answer_rate=1)
    expected = roc_auc_score(
        np.repeat([1, 0], 2000),
        np.tile(arm.signal, 2),
        sample_weight=np.append(arm.correct, 1 - arm.correct),
    )
    assert observe([arm.ranking([Reading("auroc")])], 600)[0][0] == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("correct", [None, np.ones(2), np.zeros(2)])
def test_auroc_is_undefined_without_both_classes(correct):
    assert np.isnan(read([0.1, 0.9], [0.0, 1.0], Reading("auroc"), correct=correct)).all()


@pytest.mark.parametrize("unknown", [np.nan, np.inf])
def test_an_unusable_loss_leaves_only_auroc_defined(unknown):
    readings = Reading("auroc"), Reading("coverage_at", 0.5), Reading("aurc_optimal")
    found = read([0.9, 0.1], [0.0, unknown], *readings, correct=np.array([1.0, 0.0]))
    np.testing.assert_array_equal(found, [1.0, np.nan, np.nan])


def test_negative_zero_ties_with_zero():
    assert read([0.0, -0.0, 0.0, -0.0], [0.0, 1.0, 0.0, 1.0], Reading("aurc")) == [0.5]


def test_infinite_signals_rank_at_the_ends_and_tie():
    loss = [0.0, 1.0, 1.0, 0.0, 1.0]
    infinite = read([np.inf, -np.inf, 0.0, -np.inf, np.inf], loss, Reading("aurc"))
    assert infinite == read([1.0, -1.0, 0.0, -1.0, 1.0], loss, Reading("aurc"))


def test_a_typed_coverage_is_reached_by_exactly_that_share_of_rows():
    # 0.07 * 100 is above 7 in floats, and 0.29 * 100 is below 29.
    readings = [Reading("risk_at", percent / 100) for percent in range(1, 101)]
    ranks = np.arange(100.0)
    assert read(-ranks, ranks, *readings) == (ranks / 2).tolist()


def test_a_risk_equal_to_its_limit_meets_it_despite_rounding():
    for loss in (1 / 3, 0.1, 2 / 3):
        limits = Reading("coverage_at", loss), Reading("coverage_at", loss - 1e-9)
        assert read(np.arange(50_000.0), np.full(50_000, loss), *limits) == [1.0, 0.0]
    assert read([3.0, 2.0, 1.0], [0.1, 0.2, -0.3], Reading("coverage_at", 0.0)) == [1.0]


def test_areas_and_curves_match_the_reference_evaluator(shared):
    cases = json.loads((shared / "oracle" / "expected_edge_cases.json").read_text())["rows"]
    kinds = ["aurc", "augrc", "aurc_optimal", "augrc_optimal", "aurc_achievable"]
    assert cases
    for case in cases:
        items = [item for item in case["items"] if item["pred"] is not None]
        signal = np.array([item["confidence"] for item in items], dtype=float)
        loss = np.array([abs(item["pred"] - item["gt"]) for item in items], dtype=float)
        loss /= 3 if case["loss"] == "abs_norm" else 1
        expected = {Reading(kind): case[kind] for kind in kinds}
        for kind in ("aurc", "augrc"):
            expected[Reading(kind, 0.5)] = case[f"{kind}_at_c"]["value"]
        for coverage, point in case["mae_at_coverage"].items():
            expected[Reading("risk_at", float(coverage))] = point["value"] if point else np.nan
        found = read(signal, loss, *expected, abstained=len(case["items"]) - len(items))
        np.testing.assert_allclose(found, list(expected.values()) if items else np.nan, atol=1e-12)
        curve = risk_coverage(signal, loss, len(case["items"]))
        for name, values in case["curve"].items():
            np.testing.assert_allclose(getattr(curve, name), values, atol=1e-12)


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 9])
@pytest.mark.parametrize("n_bins", [1, 4, 300])
def test_sums_match_a_dense_matrix_product(n_columns, n_bins):
    rng = np.random.default_rng(0)
    groups = np.sort(rng.integers(5, 30, 200)).astype(np.int32)
    columns, bins = rng.normal(size=(n_columns, 200)), rng.integers(0, n_bins, 200)
    task = Sums.of(groups, list(columns), bins if n_bins > 1 else None, n_bins)
    dense = np.einsum("rb,cr->rbc", np.eye(n_bins)[bins], columns).reshape(200, task.width)
    np.testing.assert_allclose(observe([task], 40)[0], dense.sum(axis=0), atol=1e-12)
    expected = weights_of(40, seed=3, stop=21)[:, groups] @ dense
    np.testing.assert_allclose(resample([task], 40, seed=3, stop=21)[0], expected, atol=1e-12)


def test_empty_inputs_give_empty_or_neutral_outputs():
    none = np.empty(0, dtype=np.int32)
    nothing = Arm(none, none > 0, none * 1.0, none * 1.0, none * 1.0, none > 0)
    tasks = [Sums.of(none, [none * 1.0], none, 2), Sums.of(none, []), nothing.ranking([])]
    *plain, curves = resample([*tasks, nothing.ranking()], 0, seed=0, stop=2)
    assert [values.tolist() for values in plain] == [[[0, 0], [0, 0]], [[], []], [[], []]]
    assert np.isnan(curves).all()
    assert resample(tasks, 5, seed=0, stop=0)[0].shape == (0, 2)
    assert observe([Sums.of(none, [none * 1.0], none, 0)], 5)[0].shape == (0,)
    assert observe([], 5) == resample([], 5, seed=0, stop=3) == []


def test_tasks_survive_pickling():
    arm = make_arm(0, 50, 10)
    tasks = [arm.ranking(), Sums.of(arm.groups, [1.0 * arm.answered])]
    copies = pickle.loads(pickle.dumps(tasks))
    np.testing.assert_array_equal(
        np.hstack(resample(copies, 10, seed=1, stop=5)),
        np.hstack(resample(tasks, 10, seed=1, stop=5)),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda arm: Reading("area"), "unknown reading"),
        (lambda arm: Reading("risk_at"), "needs `at`"),
        (lambda arm: Reading("auroc", 0.5), "takes no `at`"),
        (lambda arm: Reading("auroc", common=True), "common coverage"),
        (lambda arm: Reading("aurc", np.nan), "cannot be read"),
        (lambda arm: Ranking.of(*arm[:5], [Reading("aurc", common=True)]), "rival_answered"),
        (lambda arm: arm._replace(loss=arm.loss[1:]).ranking(), "one value per row"),
        (lambda arm: arm._replace(signal=arm.signal * np.nan).ranking(), "no signal"),
        (lambda arm: Sums.of(arm.groups, [arm.loss], arm.groups, 2), "bins must be"),
        (lambda arm: observe([arm.ranking()], 3), "outside"),
        (lambda arm: observe([Sums.of(arm.groups - 5, [arm.loss])], 10), "outside"),
        (lambda arm: resample([], 10, seed=-1, stop=1), "non-negative"),
        (lambda arm: resample([], 10, seed=1, start=2, stop=1), "start <= stop"),
        (lambda arm: resample([], 10, seed=1, stop=1, threads=0), "threads"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(make_arm(0, 50, 10))
