"""A text file in blocks of whole lines, whatever its line ends."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from selpred.errors import InputError
from selpred.ingest import limits
from selpred.ingest.formats.sources import Source

BLOCK_BYTES = 4 * limits.MIB
_SLICE = 1 << 16


def count_byte(block: bytes, byte: str) -> int:
    """Several times faster than bytes.count."""
    codes = np.frombuffer(block, np.uint8)
    # In slices, so that the mask stays in the processor's cache.
    parts = (codes[start : start + _SLICE] for start in range(0, len(codes), _SLICE))
    return sum(int(np.count_nonzero(part == ord(byte))) for part in parts)


def line_blocks(source: Source) -> Iterator[tuple[int, bytes]]:
    """UTF-8 blocks whose lines all end in a line feed, each with the number of its first line."""
    line, size, parts = 1, 0, list[bytes]()
    for part in _with_line_feeds(source.utf8_blocks()):
        first_end = part.find(b"\n")
        if size + max(first_end, 0) > limits.MAX_RECORD_BYTES:
            line += sum(earlier.count(b"\n") for earlier in parts)
            raise too_long(source.name, line)
        size += len(part)
        if size < BLOCK_BYTES or first_end < 0:
            parts.append(part)
            continue
        end = part.rfind(b"\n") + 1
        block = b"".join([*parts, part[:end]])
        parts, size = [part[end:]], len(part) - end
        yield line, block
        line += count_byte(block, "\n")
    # DOS programs end a file with Ctrl-Z.
    if block := b"".join(parts).removesuffix(b"\x1a"):
        yield line, block if block.endswith(b"\n") else block + b"\n"


def too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: this record is over the limit of "
        f"{limits.MAX_RECORD_BYTES // limits.MIB} MiB.",
        "Write one outcome to a line, and close every quotation mark.",
    )


def _with_line_feeds(parts: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for part in parts:
        rest = part.removeprefix(b"\n") if after_return else part
        after_return = part.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest
