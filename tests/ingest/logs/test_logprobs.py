import math

import pytest

from selpred.ingest.logs.logprobs import answer_in, token_signals


def tokens(text):
    """Tokens are separated by "|". Those that start with "^" have probability 1/2, others 0.9."""
    return [
        {"token": piece.removeprefix("^"), "logprob": math.log(0.5 if piece[0] == "^" else 0.9)}
        for piece in text.split("|")
    ]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("ANSWER|:|^ B", "B"),
        ("ANSWER|:|^ B", None),
        ("ANSWER|:|^ B", "ANSWER: B"),
        ("ANSWER|:|^ A", "A"),
        ("A| cat| is| no| dog|.|\n|Answer|:|^ A|\n|A| guess", "A"),
        ("^B|.| Not| A|,| as| B| fits| all| cases| here", "B"),
        ("^ Par|^is|\n", None),
        ("^Par|^is|.", "paris"),
        ("It| is| 0|.|5| of| 15|,| so|^ 5|.", "5"),
        ("That| makes| |^1|^,|^000| in| all", "1000"),
        ("ANSWER|:|^ A|^,|^ C", "A,C"),
        ('{"|answer|":"|^yes|","|why|":"|yes| it| is|"}', None),
        ("<think>|Answer|:| B|?|</think>|^B", "B"),
        ("ANSWER|:|^\u0120B|\u010a", "B"),
        ("^\u2581B|</s>", None),
        ("So| \\boxed{|^\\frac{1}|^{2}|}", None),
        ("^B|\n|Confidence|:| 85|%", None),
    ],
)
def test_only_the_answers_own_tokens_count(text, answer):
    assert token_signals(tokens(text), answer)["answer_prob"] == pytest.approx(
        0.5 ** text.count("^")
    )


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("I| think| B| or| maybe| B| is| best", "B"),
        ("ANSWER|:| C", "B"),
        ("This| is| a| long| sentence| with| no| label", None),
    ],
)
def test_an_answer_that_cannot_be_placed_has_no_probability(text, answer):
    assert token_signals(tokens(text), answer) == {"token_msp": pytest.approx(0.9)}


def test_a_character_split_over_tokens_is_found_by_its_bytes():
    halves = [
        {"token": "\\xe6\\x98", "bytes": [0xE6, 0x98], "logprob": -1.0},
        {"token": "\\xaf", "bytes": [0xAF], "logprob": -0.5},
    ]
    signals = token_signals([*tokens("Answer|: "), *halves, *tokens("\n")], "\u662f")
    assert signals["answer_prob"] == pytest.approx(math.exp(-1.5))


def test_bare_numbers_give_an_answers_probability_only_if_it_is_the_whole_output():
    assert token_signals([-1.0, -0.5], output="Paris")["answer_prob"] == math.exp(-1.5)
    assert "answer_prob" not in token_signals([-1.0, -0.5], output="ANSWER: B")
    assert "answer_prob" not in token_signals([-1.0, -0.5])


def test_every_layout_gives_the_same_signals():
    p, q = math.log(0.75), math.log(0.25)
    chat = [{"token": "A", "logprob": p, "top_logprobs": [{"logprob": p}, {"logprob": q}]}]
    legacy = {"tokens": ["A"], "token_logprobs": [p], "top_logprobs": [{"A": p, "B": q}]}
    gemini = {
        "chosenCandidates": [{"token": "A", "logProbability": p}],
        "topCandidates": [{"candidates": [{"logProbability": p}, {"logProbability": q}]}],
    }
    entropy = -0.75 * p - 0.25 * q
    expected = {"token_msp": 0.75, "token_pe": entropy, "token_energy": 0, "answer_prob": 0.75}
    for layout in (chat, {"content": chat}, legacy, gemini):
        assert token_signals(layout) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("empty", [None, [], {}, {"content": None}, {"token_logprobs": None}])
def test_no_tokens_give_no_signal(empty):
    assert token_signals(empty, "A", "A") == {}


@pytest.mark.parametrize(
    "damaged", ["high", [0.5], [{"token": "A"}], {"tokens": ["A"], "token_logprobs": [-1, -2]}]
)
def test_damaged_log_probabilities_are_refused(damaged):
    with pytest.raises(ValueError, match=r"list of tokens|above 0|no number|differ in length"):
        token_signals(damaged)


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("The answer is (C).", "C"),
        ("**Answer:** f(x)", "f(x)"),
        ("3 + 4 = 7\n#### 7", "7"),
        ("<answer>-2.5</answer>", "-2.5"),
        ('{"answer": 12, "confidence": 0.9}', "12"),
        ("Answer: B, confidence 80%", "B"),
        ("The answer is hard to know without more context.", None),
        ("**(B)**.", "B"),
        ("Yes.", "Yes"),
        ("U.S.", "U.S."),
        ("", None),
    ],
)
def test_the_answer_is_what_follows_its_last_lead(output, answer):
    assert answer_in(output) == answer
