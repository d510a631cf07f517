"""What the name of a column or of a log's key suggests, and how names are compared."""

from __future__ import annotations

import re
import unicodedata


def _words(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[^a-z])(?:{words})s?(?:$|[^a-z])")


CONFIDENCE_WORD = _words(
    "conf|confidence|prob|probability|logprob|logit|(un)?certainty|entropy|margin|perplexity"
)
TRUTH_WORD = _words(
    "answer|label|target|truth|gold|correct|correctness|score|grade|reward|pass|passed|success"
    "|solution|expected|reference|acc|accuracy|f1|em|loss|match|verdict|judge|grader|error"
)
# The probability of the right answer is a score, however much it looks like a confidence.
TRUTH_IN_SAMPLE = _words("target|truth|gold|judge|grader")
TRUTH_IN_SCORER = _words("target|truth|gold|judge|grader|correct|label")
PROSE_WORD = _words(
    "prompt|question|query|input|output|response|completion|text|context|passage|reasoning"
    "|explanation|rationale|transcript|message|instruction|sentence|choice|option"
)
COHORT_WORD = _words(
    "type|category|subject|topic|domain|level|difficulty|lang|language|source|subset"
)

# What the name of a column that is no field suggests.
SIGNAL_NAME = re.compile(
    r"conf($|[^il]|iden)|prob(?!le)|certain|similarity|logit|entropy|margin|msp"
    r"|^token_|^consistency|^retrieval_|evidence_count"
)
KEY_NAME = re.compile(r"(^|[_.])(id|idx|index|uid|uuid)$|^(seed|fold|epoch|row|year)$")
SCORE_NAME = re.compile(
    r"(^|\.)(acc|acc_norm|accuracy|exact_match|em|f1|err|error|residual|(abs|absolute|squared)_error)$"
    r"|(^|\.)(crps|nll|pit)$"
    r"|(^|[_.])(correct|loss|truth|gold|outcome|label|target|y_true)$|^(true|gold)_"
)
TEXT_NAME = re.compile(
    r"(^|[_.])(prompt|input|output|response|completion|transcript|text|explanation|reasoning"
    r"|rationale|instruction|comments?|notes?)$"
)
ROW_NUMBER_NAME = re.compile(r"unnamed:_\d+|__index_level_\d+__")


def folded(name: str) -> str:
    """A column's name as it is matched and stored.

    >>> folded(" True Label "), folded("top-1")
    ('true_label', 'top_1')
    """
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().lower()
    return literal_name(re.sub(r"[\s-]+", "_", plain))


def literal_name(name: str) -> str:
    """A name that polars will not take for a pattern over columns.

    >>> literal_name("^x$"), literal_name("x")
    ('^x$_', 'x')
    """
    return f"{name}_" if name == "*" or (name[:1], name[-1:]) == ("^", "$") else name


def match_key(name: str) -> str:
    """Names with the same key mean the same signal or tag.

    >>> match_key("Top - 1") == match_key("top__1")
    True
    """
    return re.sub("_+", "_", folded(name).casefold())


def words(name: str) -> str:
    """A name in lower case, with camelCase split.

    >>> words("totalCost")
    'total_cost'
    """
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
