"""Logs that Inspect AI itself writes here, with its mock model."""

import importlib.util
import math
import os
import subprocess
import sys

import pytest
from log_fixtures import read_runs

# In a process of its own: importing Inspect teaches zipfile to read zstd, which would hide a
# reader that can't.
TASK = r"""
import math
from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import Logprob, Logprobs, ModelOutput, ModelUsage, TopLogprob, get_model
from inspect_ai.scorer import includes, pattern
from inspect_ai.solver import generate, solver

ANSWERS = {"q1": "AAA", "q2": "ABB", "q3": "BBB", "q4": "AAA"}

@solver
def prepare():
    async def solve(state, generate):
        if (state.sample_id, state.epoch) == ("q4", 2):
            raise RuntimeError("planned failure")
        state.user_prompt.text = f"{state.sample_id} {state.epoch}"
        return state
    return solve

def respond(messages, *_):
    item, epoch = messages[-1].text.split()
    letter = ANSWERS[item][int(epoch) - 1]
    output = ModelOutput.from_content("mock", f"ANSWER: {letter}\nConfidence: {item[1]}{epoch}%")
    top = [TopLogprob(token=token, logprob=math.log(0.5)) for token in "AB"]
    token = Logprob(token=letter, logprob=math.log(0.5), top_logprobs=top)
    output.choices[0].logprobs = Logprobs(content=[token])
    # With no usage given, the mock would fetch a tokenizer to count.
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output

for reducer in ("mean", "pass_at_2"):
    task = Task(
        name="letters",
        dataset=[Sample("?", id=id_, target="A", metadata={"subject": "law"}) for id_ in ANSWERS],
        solver=[prepare(), generate()],
        scorer=[pattern("ANSWER: (.)"), includes()],
        epochs=Epochs(3, reducer),
        fail_on_error=False,
    )
    model = get_model("mockllm/model", custom_outputs=respond)
    (log,) = eval(task, model=model, log_dir=reducer, display="none")
    write_eval_log(read_eval_log(log.location), f"{reducer}/log.json")
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    if importlib.util.find_spec("inspect_ai") is None:
        pytest.skip("inspect_ai is not installed")
    folder = tmp_path_factory.mktemp("inspect")
    own_home = {name: str(folder) for name in ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")}
    subprocess.run([sys.executable, "-c", TASK], cwd=folder, env=os.environ | own_home, check=True)
    return folder


@pytest.mark.parametrize("form", ["eval", "json"])
@pytest.mark.parametrize("reducer", ["mean", "pass_at_2"])
def test_a_log_that_inspect_writes_imports_and_reconciles(logs, reducer, form):
    (run,) = read_runs(next((logs / reducer).glob(f"*.{form}")))
    rows = run.fields.hstack(run.signals).hstack(run.tags).sort("item", "repeat")
    assert rows["correct"].to_list() == [1, 1, 1, 1, 0, 0, 0, 0, 0, 1, None, 1]
    assert rows["status"][10] == "error"
    answered = rows.drop_nulls("correct")
    assert "".join(answered["prediction"]) == "AAAABBBBBAA"
    stated = [
        int(f"{item[1]}{repeat + 1}") / 100 for item, repeat in answered["item", "repeat"].rows()
    ]
    assert answered["confidence"].to_list() == stated
    assert answered["token_pe"].to_list() == pytest.approx([math.log(2)] * 11)
    assert set(rows["subject"]) == {"law"}
    assert (run.info.dataset, run.info.manifest["model"]) == ("letters", "mockllm/model")
    figures = run.info.manifest["reconciliation"]
    assert figures["verdict"] == "explained"
    assert figures["log_value"] == pytest.approx((2 + (1 if reducer == "mean" else 2) / 3) / 4)


def test_both_forms_of_that_log_are_one_run_in_the_store(logs, store):
    archive, text = (next((logs / "mean").glob(f"*.{form}")) for form in ("eval", "json"))
    added = store.ingest(archive, run="mock").frame
    assert added["action", "answered", "error"].row(0) == ("added", 11, 1)
    assert store.ingest(text, run="mock").frame["action"][0] == "unchanged"
