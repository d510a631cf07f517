"""The fields that a table's columns can fill, and the names and words that they go by."""

from __future__ import annotations

from dataclasses import dataclass, replace

from selpred.roles import ROW_NUMBER_NAME as ROW_NUMBER_NAME
from selpred.roles import TEXT_NAME as TEXT_NAME
from selpred.roles import folded as folded
from selpred.roles import literal_name as literal_name


@dataclass(frozen=True)
class Field:
    name: str
    # Other column names that need no --map.
    aliases: tuple[str, ...] = ()
    # It may take several columns.
    composite: bool = False
    # A column of this name is the field without --map.
    automatic: bool = True


ITEM = Field("item", ("id", "item_id", "record_id", "case_id", "custom_id"), composite=True)
GROUP = Field("group", ("group_id",), composite=True)
SPLIT = Field("split")
TRUTH = Field(
    "truth",
    ("true_label", "y_true", "target", "outcome", "label", "ground_truth", "gold", "gold_label"),
)

REPEAT = Field("repeat", ("repeat_index",))
ANNOTATOR = Field(
    "annotator",
    ("annotator_id", "annotator_name", "rater", "rater_id", "labeler", "labeller", "worker_id"),
)
INCLUSION_PROB = Field("inclusion_prob")

OUTCOME_FIELDS = (
    ITEM,
    GROUP,
    REPEAT,
    SPLIT,
    Field("time", ("timestamp", "date")),
    Field("prediction", ("pred", "pred_label", "y_pred", "predicted", "predicted_label")),
    TRUTH,
    Field("correct", ("is_correct",)),
    Field("loss"),
    Field("status"),
    Field("abstained"),
    Field("probability"),
    Field("probabilities", ("probs",), composite=True),
    Field("logits", composite=True, automatic=False),
    # One row per signal: its name and its value. Recognised only as a pair.
    Field("signal", ("signal_name",), automatic=False),
    Field("value", ("signal_value",), automatic=False),
    # These are recognised only in a table that has none of ANSWER_FIELDS.
    Field("mean", ("mu",), automatic=False),
    Field("sd", ("std", "sigma"), automatic=False),
    Field("draws", composite=True, automatic=False),
    Field("draw", automatic=False),
    Field("quantile_level", automatic=False),
    Field("quantile", automatic=False),
    Field("judge", automatic=False),
    # And these only beside a judge.
    Field("labels", automatic=False),
    Field("tags", automatic=False),
    replace(ANNOTATOR, automatic=False),
    replace(INCLUSION_PROB, automatic=False),
)
# A table needs one of these to say how its answers fared.
ANSWER_FIELDS = ("prediction", "correct", "loss", "probability", "probabilities", "logits")
FORECAST_FIELDS = ("mean", "sd", "draws", "draw", "quantile_level", "quantile")
JUDGE_FIELDS = ("judge", "labels", "tags", "annotator", "inclusion_prob")

TAG_FIELDS = (ITEM, GROUP, SPLIT)
LABEL_FIELDS = (
    *TAG_FIELDS,
    REPEAT,
    replace(ANNOTATOR, composite=True),
    Field("label", ("outcome",), composite=True),
    Field("labels"),
    Field("time", ("timestamp", "date", "created_at")),
    INCLUSION_PROB,
)

# No value, in formats that have no null. Numbers, times and grades take them in any letter case.
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "\\N")
BLANK_WORDS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "nat", "nil", "missing", "n.a.", "-nan"}
    | {word.lower() for word in MISSING_WORDS}
)
TRUE_WORDS = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero")
FALSE_WORDS = ("false", "f", "no", "n", "falsch", "faux", "falso")
FLAG_WORDS = {**dict.fromkeys(TRUE_WORDS, 1.0), **dict.fromkeys(FALSE_WORDS, 0.0)}
GRADE_WORDS: dict[str, float | str] = {
    **dict.fromkeys((*TRUE_WORDS, "correct", "right", "pass", "passed", "\u2713"), 1.0),
    **dict.fromkeys((*FALSE_WORDS, "incorrect", "wrong", "fail", "failed", "\u2717"), 0.0),
    "success": 1.0,
    "failure": 0.0,
    **dict.fromkeys(("abstained", "abstain", "not_attempted"), "abstained"),
    "unscored": "unscored",
    "error": "error",
}
STATUS_WORDS = {
    **dict.fromkeys(("answered", "ok", "success", "completed", "done"), "answered"),
    **dict.fromkeys(("abstained", "abstain", "refused"), "abstained"),
    "unscored": "unscored",
    **dict.fromkeys(("error", "errored", "timeout"), "error"),
}
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def names_of(fields: tuple[Field, ...]) -> dict[str, Field]:
    """Every name that a field goes by."""
    return {name: field for field in fields for name in (field.name, *field.aliases)}
