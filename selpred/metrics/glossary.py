"""Each metric in a line, for `--help` and the manual. It imports nothing, so help stays quick."""

# By heading. A test holds it to the registry.
GLOSSARY = {
    "Answers": {
        "coverage": "The share of rows that were answered.",
        "accuracy": "The share of answers that are right.",
        "risk": "The mean loss of the answers.",
        "overall_accuracy": "Accuracy with abstentions and failures counted as wrong.",
        "failure_rate": "The share of rows that failed.",
        "mean:NAME": "The mean of a measure, such as cost, or of a signal.",
    },
    "Repeats": {
        "pass@K": "The chance that at least one of K tries is right.",
        "pass^K": "The chance that all of K tries are right.",
        "majority": "The accuracy of each item's commonest answer.",
    },
    "Ranking by a signal": {
        "augrc": "The share of questions answered wrongly, averaged over all thresholds.",
        "aurc": "The risk among accepted answers, averaged over all thresholds.",
        "auroc": "The chance that a right answer has a higher signal than a wrong one.",
        "prr": "The gain from refusing, where 0 is a random order and 1 the best.",
        "risk@T": "The risk at coverage T.",
        "coverage@A": "The largest coverage with a risk of at most A, in this sample.",
        "augrc@T": "augrc up to coverage T.",
        "aurc@T": "aurc up to coverage T.",
        "augrc_optimal": "augrc under the best possible order.",
        "aurc_optimal": "aurc under the best possible order.",
        "eaugrc": "augrc less its optimum.",
        "eaurc": "aurc less its optimum.",
        "aurc_attainable": "The least aurc that a random choice among thresholds reaches.",
        "aurc_achievable": "aurc over the curve's lower hull, as the PHQ-8 evaluator has it.",
    },
    "Calibration": {
        "ece": "The mean gap between stated confidence and accuracy, over bins.",
        "brier": "The mean squared error of the confidence.",
        "log_loss": "The negative log-likelihood of the confidence.",
    },
    "Forecasts": {
        "crps": "The distance from a forecast's distribution to the outcome.",
        "crps_fair": "crps without the bias of a small ensemble.",
        "wis": "The weighted interval score of quantile forecasts.",
        "wis_dispersion": "The part of wis that is due to width.",
        "wis_overprediction": "The part of wis that is due to forecasting too high.",
        "wis_underprediction": "The part of wis that is due to forecasting too low.",
        "nll": "The negative log-likelihood of the outcome.",
        "interval_coverage": "The share of outcomes within the central --interval.",
        "sharpness": "The mean width of that interval.",
        "pit_ks": "The largest distance of the outcomes' ranks from uniform.",
        "adaptive_ece": "The mean gap between stated and observed coverage.",
    },
    "Judges": {
        "agreement": "The share of verdicts that match the human label.",
        "judge_rate": "The share that the judge passes, mistakes and all.",
    },
}
