"""Walk one JSON document of any size, holding one record at a time.

The standard library's C scanner parses each record from a sliding buffer; only the few containers
above the records are walked here. Bare NaN and Infinity become floats, and a key that repeats
within an object is an error.
"""

from __future__ import annotations

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from selpred.errors import InputError, quoted
from selpred.ingest.limits import MAX_DEPTH, MAX_RECORD_BYTES

# In a pattern: every element of an array.
EACH = None
Pattern = tuple[str | None, ...]
Path = tuple[str | int, ...]

_CHUNK_BYTES = 1 << 20
# A value or a fault this near the end of the buffer may be a token that the chunk cut in two.
_TOKEN_ROOM = 16
_SPACE = re.compile(r"[ \t\n\r]*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")], _DEPTH_STEP[list(b"]}")] = 1, -1


class Element(NamedTuple):
    """One element of a streamed array, or one line of a JSON Lines file."""

    # Where the array is, such as ("experiments", 0, "results").
    path: Path
    line: int
    value: Any


class JsonWalk:
    """Yields the elements of chosen arrays; `rest` is the document with those arrays left empty.

    `stream` gives UTF-8 and `name` starts each error. Each of `arrays` is the keys that lead to an
    array, with EACH for the elements of an array on the way; () is the document itself. The default
    is every array that keys alone lead to. `rest` grows as the walk goes, so it can be read early.
    `parse_float` and `parse_int` are those of `json.loads`.

    >>> from io import BytesIO
    >>> walk = JsonWalk(BytesIO(b'{"rows": [1,\\n {"a": NaN}], "model": "m"}'), "x", [("rows",)])
    >>> [(element.line, element.value) for element in walk], walk.rest
    ([(1, 1), (2, {'a': nan})], {'rows': [], 'model': 'm'})
    """

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        arrays: Iterable[Pattern] | None = None,
        *,
        parse_float: Callable[[str], Any] | None = None,
        parse_int: Callable[[str], Any] | None = None,
    ) -> None:
        decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_float=parse_float, parse_int=parse_int
        )
        self._text = _Text(stream, name, decoder)
        self._arrays = None if arrays is None else set(arrays)
        self._on_the_way = {path[:n] for path in self._arrays or () for n in range(len(path))}
        self._root: dict[str | int, Any] = {0: None}
        self._kept = 0

    @property
    def rest(self) -> Any:
        return self._root[0]

    def __iter__(self) -> Iterator[Element]:
        yield from self._walk((), (), self._root, 0)
        if self._text.peek():
            raise self._text.fault("more follows the end of the JSON document")

    def _walk(self, path: Path, pattern: Pattern, parent: Any, key: str | int) -> Iterator[Element]:
        text = self._text
        opener = text.peek()
        if opener == "[" and (self._arrays is None or pattern in self._arrays):
            parent[key] = []
            for _ in text.members("]"):
                yield Element(path, text.line(), text.value())
        elif opener == "[" and (*pattern, EACH) in self._on_the_way | (self._arrays or set()):
            elements = parent[key] = list[Any]()
            for index in text.members("]"):
                elements.append(None)
                yield from self._walk((*path, index), (*pattern, EACH), elements, index)
        elif opener == "{" and (self._arrays is None or pattern in self._on_the_way):
            fields = parent[key] = dict[str, Any]()
            for _ in text.members("}"):
                name = text.key()
                if name in fields:
                    raise text.repeated(name)
                self._keep(len(name))
                yield from self._walk((*path, name), (*pattern, name), fields, name)
        else:
            start = text.offset
            parent[key] = text.value()
            self._keep(text.offset - start)

    def _keep(self, size: int) -> None:
        self._kept += size
        if self._kept > MAX_RECORD_BYTES:
            raise self._text.too_large("what the document holds besides its records")


def json_lines(stream: IO[bytes], name: str) -> Iterator[Element]:
    """The values of a JSON Lines file, under the same checks."""
    return _Text(stream, name, _DECODER).values()


def json_records(stream: IO[bytes], name: str) -> Iterator[Element]:
    """The records of a JSON Lines file, or of one array."""
    text = _Text(stream, name, _DECODER)
    if text.peek() == "[":
        for _ in text.members("]"):
            yield Element((), text.line(), text.value())
    yield from text.values()


def read_json(stream: IO[bytes], name: str) -> Any:
    """A whole document that is no larger than one record."""
    walk = JsonWalk(stream, name, ())
    for _ in walk:
        pass
    return walk.rest


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


class _Text:
    """The unread text of a stream, as tokens and whole values."""

    def __init__(self, stream: IO[bytes], name: str, decoder: json.JSONDecoder) -> None:
        self._stream, self._name, self._decode = stream, name, decoder.raw_decode
        self._utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        self._nesting = _Nesting()
        self._buffer, self._at, self._dropped, self._ended = "", 0, 0, False
        self._line, self._counted_to = 1, 0

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    def peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or self._ended:
                return self._buffer[self._at : self._at + 1]
            self._fill()

    def members(self, closer: str) -> Iterator[int]:
        """Enter a container, and stop at the start of each member for the caller to read it."""
        self._at += 1
        index = 0
        while (following := self.peek()) != closer:
            if index:
                if following != ",":
                    raise self.fault(f'expecting "," or "{closer}"')
                self._at += 1
                self.peek()
            yield index
            index += 1
        self._at += 1

    def values(self) -> Iterator[Element]:
        while self.peek():
            yield Element((), self.line(), self.value())

    def key(self) -> str:
        if self.peek() != '"':
            raise self.fault("expecting a key in double quotes")
        name: str = self.value()
        if self.peek() != ":":
            raise self.fault('expecting ":"')
        self._at += 1
        return name

    def value(self) -> Any:
        while True:
            safe_end = len(self._buffer) - _TOKEN_ROOM
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                open_string = error.msg.startswith("Unterminated string")
                if self._ended or not (open_string or error.pos > safe_end):
                    self._at = len(self._buffer) if open_string else error.pos
                    cause = error.msg.removesuffix(" at")
                    raise self.fault(cause[0].lower() + cause[1:]) from None
            except _RepeatedKeyError as error:
                raise self.repeated(error.args[0]) from None
            except ValueError:
                raise self.fault("a number has thousands of digits") from None
            else:
                if end - self._at > MAX_RECORD_BYTES:
                    raise self.too_large("one record")
                if self._ended or end <= safe_end:
                    self._at = end
                    return value
            if safe_end - self._at > MAX_RECORD_BYTES:
                raise self.too_large("one record")
            self._fill()

    def _fill(self) -> None:
        line = self.line()
        unread = self._buffer[self._at :]
        # Doubling keeps the work on a large record linear in its size.
        chunk = self._stream.read(max(_CHUNK_BYTES, min(len(unread), MAX_RECORD_BYTES // 4)))
        if (lines := self._nesting.lines_before_too_deep(chunk)) is not None:
            line += unread.count("\n") + lines
            raise InputError(
                f"{self._name}, line {line:,}: the JSON nests more than {MAX_DEPTH} levels deep.",
                "Flatten the records, or leave out the deep part.",
            )
        try:
            more = self._utf8.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            line += unread.count("\n") + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{self._name}, line {line:,}: the text is not UTF-8.",
                "Save the file as UTF-8, or copy it again if it is damaged.",
            ) from None
        self._dropped += self._at
        self._buffer, self._at, self._counted_to, self._ended = unread + more, 0, 0, not chunk

    def fault(self, cause: str) -> InputError:
        place = f"{self._name}, line {self.line():,}"
        if self._ended and self._at >= len(self._buffer):
            return InputError(
                f"{place}: the file ends in the middle of its JSON, so it was cut off.",
                "Copy it again, or wait for the program that writes it to finish.",
            )
        near = self._buffer[self._at : self._at + 30].split("\n")[0].rstrip()
        return InputError(
            f"{place}: this is not valid JSON ({cause} at {quoted(near)}).",
            "Fix the file there, or write it again.",
        )

    def repeated(self, key: str) -> InputError:
        return InputError(
            f"{self._name}, line {self.line():,}: the key {quoted(key)} appears twice in one "
            "object, which starts on this line or holds it.",
            "Remove or rename one of the two.",
        )

    def too_large(self, what: str) -> InputError:
        return InputError(
            f"{self._name}, line {self.line():,}: {what} is over the limit of "
            f"{MAX_RECORD_BYTES >> 20} MiB.",
            "Write the outcomes as an array of smaller records, or one to a line.",
        )


class _Nesting:
    """Follows the depth of brackets chunk by chunk, so that nothing later can overflow a stack."""

    def __init__(self) -> None:
        self._depth, self._in_string, self._escape = 0, 0, b""

    def lines_before_too_deep(self, chunk: bytes) -> int | None:
        chunk = self._escape + chunk
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if chunk.endswith(b"\\") else b""
        marks = chunk.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
        if not marks:
            return None
        codes = np.frombuffer(marks, np.uint8)
        in_string = (np.cumsum(codes == ord('"'), dtype=np.uint8) & 1) ^ self._in_string
        depth = np.cumsum(_DEPTH_STEP[codes] * (in_string == 0), dtype=np.int32) + self._depth
        self._depth, self._in_string = int(depth[-1]), int(in_string[-1])
        if depth.max() <= MAX_DEPTH:
            return None
        return marks.count(b"\n", 0, int(np.argmax(depth > MAX_DEPTH)))
