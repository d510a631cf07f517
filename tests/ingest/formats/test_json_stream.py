import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from selpred.errors import InputError
from selpred.ingest.formats import json_stream
from selpred.ingest.formats.json_stream import EACH, JsonWalk, json_records, read_json

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('a"\\[]{}é😀\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_BYTES", 3)


def parsed(text):
    return read_json(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "f.json")


@given(st.lists(values), values, st.sampled_from([None, 1]), st.booleans())
def test_elements_and_rest_are_what_was_written(tiny_chunks, rows, other, indent, only_ascii):
    document = {"runs": [{"rows": rows, "other": other}, {"rows": rows}]}
    text = json.dumps(document, indent=indent, ensure_ascii=only_ascii)
    walk = JsonWalk(io.BytesIO(text.encode()), "f.json", [("runs", EACH, "rows")])
    found = [(element.path, element.value) for element in walk]
    assert repr(found) == repr([(("runs", n, "rows"), row) for n in (0, 1) for row in rows])
    assert repr(walk.rest) == repr({"runs": [{"rows": [], "other": other}, {"rows": []}]})


@given(st.lists(values, min_size=1), st.data())
def test_a_document_cut_anywhere_is_refused(tiny_chunks, rows, data):
    text = json.dumps({"rows": rows}, ensure_ascii=False).encode()
    with pytest.raises(InputError, match=r"f\.json, line 1"):
        list(JsonWalk(io.BytesIO(text[: data.draw(st.integers(0, len(text) - 1))]), "f.json"))


@given(st.text('[]{},:"1a ', max_size=9))
def test_the_walk_accepts_what_the_standard_parser_accepts(text):
    try:
        json.loads(text)
    except ValueError:
        with pytest.raises(InputError):
            list(JsonWalk(io.BytesIO(text.encode()), "f.json"))
    else:
        list(JsonWalk(io.BytesIO(text.encode()), "f.json"))


@pytest.mark.parametrize("text", ["[1,\n\n 2,\r\n3]", "1\n\n2\r\n3\n"])
def test_elements_know_their_lines(tiny_chunks, text):
    elements = json_records(io.BytesIO(text.encode()), "f")
    assert [(element.line, element.value) for element in elements] == [(1, 1), (3, 2), (4, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": [\n1,\n]}', "line 3: this is not valid JSON"),
        ('{"a": [1\n2]}', "line 2: this is not valid JSON"),
        ('{"a": 1,\n"a": 2}', 'line 2: the key "a" appears twice'),
        ('[\n{"a": {"b": 1, "b": 1}}]', 'line 2: the key "b" appears twice'),
        ('["a', "cut off"),
        ("{}\n{}", "line 2.*more follows"),
        ("[" + "1" * 5000 + "]", "thousands of digits"),
        ("\n" + "[" * 100_000, "line 2: the JSON nests more than 100"),
        (b'[\n"\xff"]', "line 2: the text is not UTF-8"),
    ],
    ids=range(9),
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        list(JsonWalk(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "f.json"))


def test_brackets_inside_text_are_not_nesting(tiny_chunks):
    value = ["\\", '\\"' + "[" * 200, '"' + "{" * 200]
    assert parsed(json.dumps(value)) == value
    assert parsed("[" * 100 + "]" * 100)


def test_a_record_or_a_rest_over_the_limit_is_refused(tiny_chunks, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 100)
    with pytest.raises(InputError, match="one record is over the limit"):
        parsed(json.dumps("a" * 200))
    many_keys = json.dumps({f"key{n}": n for n in range(100)}).encode()
    with pytest.raises(InputError, match="besides its records is over the limit"):
        list(JsonWalk(io.BytesIO(many_keys), "f.json"))


def test_memory_does_not_grow_with_the_document(monkeypatch):
    monkeypatch.setattr(json_stream, "_CHUNK_BYTES", 1 << 14)
    stream = io.BytesIO(json.dumps({"a": {"rows": [{"text": "x" * 1000}] * 8000}}).encode())
    tracemalloc.start()
    count = sum(1 for _ in JsonWalk(stream, "f.json"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 8000
    assert peak < 500_000
