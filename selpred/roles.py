"""What the name of a column or of a log's key suggests, and how names are compared."""

from __future__ import annotations

import re
import shlex
import unicodedata
from functools import cached_property, lru_cache


class NamePattern:
    """A regex that is compiled when first used, since every command imports this module."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def search(self, name: str) -> re.Match[str] | None:
        return self._compiled.search(name)

    def fullmatch(self, name: str) -> re.Match[str] | None:
        return self._compiled.fullmatch(name)


def _words(words: str) -> NamePattern:
    return NamePattern(rf"(?:^|[^a-z])(?:{words})s?(?:$|[^a-z])")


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
SIGNAL_NAME = NamePattern(
    r"conf($|[^il]|iden)|prob(?!le)|certain|similarity|logit|entropy|margin|msp"
    r"|^token_|^consistency|^retrieval_|evidence_count"
)
KEY_NAME = NamePattern(r"(^|[_.])(id|idx|index|uid|uuid)$|^(seed|fold|epoch|row|year)$")
SCORE_NAME = NamePattern(
    r"(^|\.)(acc|acc_norm|accuracy|exact_match|em|f1|err|error|residual|(abs|absolute|squared)_error)$"
    r"|(^|\.)(crps|nll|pit)$"
    r"|(^|[_.])(correct|loss|truth|gold|outcome|label|target|y_true)$|^(true|gold)_"
)
TEXT_NAME = NamePattern(
    r"(^|[_.])(prompt|input|output|response|completion|transcript|text|explanation|reasoning"
    r"|rationale|instruction|comments?|notes?)$"
)
ROW_NUMBER_NAME = NamePattern(r"unnamed:_\d+|__index_level_\d+__|__null_dask_index__")
FAILURE_NAME = NamePattern(
    r"^((agent|api|run|request)_)?(error|exception)([_.](message|msg|type))?$"
)
# Its cells are text, even where they look like numbers: 0012345, 12e4567, 1.10.
COMMIT_NAME = NamePattern(r"(^|[_.])(commit|sha|sha1|sha256|md5|hash|rev|revision|version)$")

# What the name of a number proposes that it is. Its values confirm that, or overrule it.
CONFIDENCE, UNCERTAINTY, MEASURE = "a confidence", "an uncertainty", "a measure"
KEY, ANSWER, SCORE, OTHER = "an id or a setting", "a prediction", "a score", "a number"

_UNCERTAINTY = (
    "uncertainty|uncertain|uncert|unc|entropy|entropie|perplexity|ppl|variance|var|std|stdev|stddev"
    "|sd|sigma|dispersion|disagreement|doubt|surprisal|mutual_info|mutual_information|bald"
    "|variation_ratio|nonconformity|least_confidence|epistemic|aleatoric"
    "|(p|prob|probability)_(of_)?(error|wrong|incorrect)|(error|hallucination)_(prob[a-z]*|risk)"
    "|hallucination_score|(mean|avg|token|seq|sequence)_nll"
)
_SURENESS = (
    "conf|confidence|prob|proba|probabilit(y|ie)|logprob|logit|likelihood|loglikelihood|certainty"
    "|msp|softmax|margin|p_true|p_correct"
)
_MEASURE = (
    "cost|price|usd|dollar|cent|spend|spent|latency|latencie|duration|elapsed|runtime|walltime"
    "|time|second|sec|ms|millisecond|minute|ttft|throughput|token|tok|usage|step|turn|call|action"
    "|retry|retrie|attempts|iteration|memory|flop|byte|(trajectory|traj|episode)_(len|length)"
)
_SURE = _words(f"{_SURENESS}|{_UNCERTAINTY}|consistency|retrieval|y|pred|predicted|prediction")
_SETTING = NamePattern(
    r"^(task|level|category|type|cluster|batch|shard|k?fold|(sample_)?weight|\.?row|row_ids)$"
)
# The first that matches holds.
_PROPOSALS = (
    (MEASURE, NamePattern(r"[_.](cost|usd|latency|duration|ms|seconds)$")),
    (SCORE, _words("(true|gold|target|truth)_(class_|label_)?(log_?)?prob[a-z]*")),
    (SCORE, _words("prob[a-z]*_(of_)?(gold|target|truth|true_class|true_label)")),
    (SCORE, _words("cross_entropy|log_?loss|xent|brier|resid|residual|mae|mse|rmse|s?m?ape")),
    (CONFIDENCE, _words(f"(neg|negative|inv|inverse|minus)_?({_UNCERTAINTY})")),
    (UNCERTAINTY, _words(f"{_UNCERTAINTY}|(neg|negative)_?log_?(prob|likelihood)")),
    (CONFIDENCE, _words(_SURENESS)),
    (CONFIDENCE, NamePattern(r"^(token_(pe|energy)$|consistency_(?!.*(na_rate|modal_score)))")),
    (MEASURE, _words(_MEASURE)),
    (KEY, KEY_NAME),
    (KEY, COMMIT_NAME),
    (KEY, NamePattern(r"(^|[_.])(status|code|qid|timestamp|date|trial|temperature|top_[pk])$")),
    (KEY, _SETTING),
    (SCORE, _words("rouge[l]?|bleu|chrf|meteor|bertscore|f1|wer|cer|iou|dice|exact_match")),
    (SCORE, _words("groundtruth|ground_truth|gt|actual|observed|passed|pass_rate|tests?_failed")),
    (SCORE, NamePattern(r"^ce$|(abs|absolute|rel|relative|pct|percent|percentage)_err(or)?$")),
    (CONFIDENCE, NamePattern(r"^(p|(y|pred|predicted|prediction)[_.]score|score)$|similarity")),
    (ANSWER, NamePattern(r"(^|[_.])(pred|prediction|predicted|y_?hat|argmax)s?([_.]?\d+)?$")),
    (ANSWER, NamePattern(r"(^|[_.])(class|label|answer|choice)([_.]?(num|number|no))?$")),
)


@lru_cache(maxsize=4096)
def proposed(name: str) -> str:
    """What the name of a number suggests.

    >>> [proposed(name) for name in ("totalCost", "token_entropy", "neg_entropy", "big_pred")]
    ['a measure', 'an uncertainty', 'a confidence', 'a prediction']
    """
    # The usual name spares a command the compiling of these patterns.
    if (spelt := folded(words(name))) == "confidence":
        return CONFIDENCE
    return next((role for role, pattern in _PROPOSALS if pattern.search(spelt)), OTHER)


COST, LATENCY = "cost", "latency"
_MEASURED = {
    COST: NamePattern("cost|price|usd|dollar|cents?$|(?<!time_)spen[dt]"),
    LATENCY: NamePattern("latenc|duration|elapsed|time|sec(ond)?s?$|(^|_)ms$"),
}


def measured(name: str) -> str | None:
    """Whether a measure is a cost, a latency or neither.

    >>> measured("totalCost"), measured("wall_time"), measured("time_spent_s"), measured("steps")
    ('cost', 'latency', 'latency', None)
    """
    return next((kind for kind, pattern in _MEASURED.items() if pattern.search(words(name))), None)


def is_sure(name: str) -> bool:
    """Whether a name says outright that its number is a confidence or an uncertainty.

    >>> is_sure("max_prob"), is_sure("entropy"), is_sure("score")
    (True, True, False)
    """
    is_vague = re.search(r"(^|[_.])score$|similarity", name) and not _SURE.search(name)
    return proposed(name) in (CONFIDENCE, UNCERTAINTY) and not is_vague


@lru_cache(maxsize=16384)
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


@lru_cache(maxsize=16384)
def words(name: str) -> str:
    """A name in lower case, with camelCase split.

    >>> words("totalCost")
    'total_cost'
    """
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def flag(name: str, value: str) -> str:
    """A flag with its value, as it has to be typed in a shell.

    >>> print(flag("--map", "item=Unnamed: 0"), flag("--missing", "-100"), flag("--grade", "it's"))
    --map 'item=Unnamed: 0' --missing=-100 --grade "it's"
    """
    # Double quotes are easier to read, where a shell would expand nothing within them.
    plain = "'" in value and not re.search(r"""["`!]|\$(?![')|])|\\(?:[\\$\n]|$)""", value)
    typed = f'"{value}"' if plain else shlex.quote(value)
    return f"{name}{'=' if value.startswith('-') else ' '}{typed}"


def compute_flag(name: str, expression: str, *columns: str) -> str:
    """The --compute that gives `name` an expression, in which {0} and so on are the columns.

    >>> print(compute_flag("my conf", "{0}/100", "my conf"))
    --compute 'my conf="my conf"/100'
    """
    spelt = [_in_sql(column) for column in columns]
    filled = re.sub(r"\{(\d+)\}", lambda place: spelt[int(place[1])], expression)
    return flag("--compute", f"{name}={filled}")


# The reserved words of SQL that a column of answers or confidences may well be named.
_RESERVED = {"true", "false", "check", "default", "end", "group", "order", "case", "desc"}


def _in_sql(column: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*", column) and column.lower() not in _RESERVED:
        return column
    return '"' + column.replace('"', '""') + '"'
