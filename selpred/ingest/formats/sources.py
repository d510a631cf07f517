"""A file or standard input as a stream of bytes: decompressed, bounded, and as UTF-8 if asked."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
import threading
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from selpred.errors import InputError
from selpred.ingest import limits

STDIN = "-"
_BLOCK = limits.MIB
_GZIP = b"\x1f\x8b"
_OTHER_COMPRESSION = re.compile(rb"\x28\xb5\x2f\xfd|\xfd7zXZ\x00|BZh[1-9]1AY&SY")
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# UTF-8's sequences, and whole words of another alphabet: both are nonsense in Windows-1252.
_NOT_WESTERN = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\xc0-\xff]{3}")


class Source:
    """One input. Pipes and standard input ("-") are copied first, so it can be read again."""

    def __init__(self, name: str | os.PathLike[str], *, encoding: str | None = None) -> None:
        given = os.fspath(name)
        self.name = "standard input" if given == STDIN else _printable(given)
        self.path: Path | None = None if given == STDIN else Path(given).expanduser()
        # As given, or else as found while reading; None while the text is plain ASCII.
        self.encoding = encoding
        # Told how many bytes of the file each read took, for a progress bar.
        self.on_read: Callable[[int], None] = lambda count: None
        # Other files of the import that its reader takes with it.
        self.siblings: list[Source] = []
        # The folder or pattern that stood for it, if the user did not name the file itself.
        self.found_in: str | None = None
        self._copy: BinaryIO | None = None
        self._turn = threading.Lock()
        try:
            if self.path is None:
                self._spool(sys.stdin.buffer if sys.stdin else io.BytesIO())
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self._spool(pipe)
            with self._raw() as file:
                magic = file.read(10)
                self.size = file.seek(0, os.SEEK_END)
        except OSError as error:
            self.close()
            raise self._unreadable(error) from None
        self.gzipped = magic.startswith(_GZIP)
        if _OTHER_COMPRESSION.match(magic):
            self.close()
            raise InputError(
                f"{self.name} is compressed, but not with gzip.",
                "Unpack it, or pipe it in: `zstdcat FILE | selpred ingest - --run NAME` "
                "(or bzcat, xzcat).",
            )

    @property
    def stem(self) -> str:
        """The file's name without its extension and ".gz"."""
        if self.path is None:
            return "stdin"
        path = self.path.with_suffix("") if self.path.suffix.lower() == ".gz" else self.path
        return _printable(path.stem)

    @property
    def suffix(self) -> str:
        """The extension under any ".gz", in lower case."""
        name = self.path.name.lower().removesuffix(".gz") if self.path else ""
        return Path(name).suffix

    def open(self) -> BinaryIO:
        """A fresh stream of the decompressed bytes; seekable unless the file is gzipped."""
        if self.gzipped:
            return _stream(self._blocks())
        try:
            return self._raw()
        except OSError as error:
            raise self._unreadable(error) from None

    def open_seekable(self) -> BinaryIO:
        """`open`, with a gzipped file unpacked into memory."""
        if not self.gzipped:
            return self.open()
        with self.open() as stream:
            return io.BytesIO(stream.read())

    def open_utf8(self) -> BinaryIO:
        """A fresh stream of the text as valid UTF-8, without a byte order mark. Not seekable."""
        return _stream(self.utf8_blocks())

    def head(self, size: int) -> bytes:
        """The first bytes of `open_utf8`, or of `open` for a file that is not text."""
        with self.open() as stream:
            raw = stream.read(4 * size + 4)
        if not raw.startswith((b"PK", b"\x93NUMPY", b"PAR1")):
            raw = raw.decode(self.encoding or _encoding_of(raw) or "ascii", "replace").encode()
        return raw.removeprefix(codecs.BOM_UTF8)[:size]

    def close(self) -> None:
        """Remove the copy of a pipe."""
        if self._copy is not None:
            # On a full disk, closing fails again on what the buffer still holds.
            with suppress(OSError):
                self._copy.close()

    def utf8_blocks(self) -> Generator[bytes]:
        """The bytes of `open_utf8`, in blocks that may end anywhere."""
        decoder, done = None, 0
        for block in self._blocks():
            self.encoding = self.encoding or _encoding_of(block)
            if decoder is None and self.encoding is not None:
                decoder = codecs.getincrementaldecoder(self.encoding)()
            if decoder is not None:
                plain = self.encoding == "utf-8" and not decoder.getstate()[0] and block.isascii()
                if not plain:
                    block = self._decoded(decoder, block, done)
            yield block if done else block.removeprefix(codecs.BOM_UTF8)
            done += 1
        if decoder is not None:
            self._decoded(decoder, b"", done)

    def _decoded(self, decoder: codecs.IncrementalDecoder, block: bytes, before: int) -> bytes:
        try:
            return decoder.decode(block, final=not block).encode()
        except UnicodeError as error:
            # Lines are counted only now, to keep the count off the path of good files.
            earlier = zip(range(before), self._blocks(), strict=False)
            line = 1 + sum(part.count(b"\n") for _, part in earlier)
            line += block.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{self.name}, line {line}: the bytes here are not {self.encoding} text.",
                "If the file is not damaged, name its encoding with --encoding.",
            ) from None

    def check_expansion(self, size: int) -> None:
        """Refuse an archive whose members add up to far more than real data would."""
        if size > (allowed := limits.allowed_expansion(self.size)):
            raise self._too_large(allowed)

    def _raw(self) -> BinaryIO:
        if self._copy is not None:
            return io.BufferedReader(_Cursor(self._copy, self._turn))
        assert self.path is not None
        return self.path.open("rb")

    def _blocks(self) -> Generator[bytes]:
        allowed, total, position = limits.allowed_expansion(self.size), 0, 0
        try:
            with self._raw() as file:
                stream = gzip.GzipFile(fileobj=file) if self.gzipped else file
                while block := stream.read(_BLOCK):
                    total += len(block)
                    if self.gzipped and total > allowed:
                        raise self._too_large(allowed)
                    self.on_read(file.tell() - position)
                    position = file.tell()
                    yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            state = "cut off" if isinstance(error, EOFError) else "damaged"
            raise InputError(
                f"{self.name}: the gzip data is {state}.", "Copy or download the file again."
            ) from None
        except OSError as error:
            raise self._unreadable(error) from None

    def _spool(self, pipe: BinaryIO) -> None:
        import tempfile

        try:
            # It has no name, so it is gone with the process, however that ends.
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise no_room(error) from None
        while block := pipe.read(_BLOCK):
            if self._copy.tell() > limits.MAX_DECOMPRESSED_BYTES:
                raise self._too_large(limits.MAX_DECOMPRESSED_BYTES)
            try:
                self._copy.write(block)
                self._copy.flush()
            except OSError as error:
                raise no_room(error) from None

    def _too_large(self, allowed: int) -> InputError:
        return InputError(
            f"{self.name} expands to more than {allowed // limits.MIB:,} MiB, the limit for it.",
            "If that is its real size, unpack it to a file and import that.",
        )

    def _unreadable(self, error: OSError) -> InputError:
        if isinstance(error, FileNotFoundError):
            return InputError(f"{self.name}: there is no such file.", "Check the path.")
        return InputError(f"{self.name} can't be read: {error.strerror or error}.")


def no_room(error: OSError) -> InputError:
    """The error for a temporary file that could not be written."""
    import tempfile

    reason = os.strerror(error.errno) if error.errno else str(error)
    return InputError(
        f"the import needs scratch space in {tempfile.gettempdir()}, but: {reason}.",
        "Free some space there, or set TMPDIR to another folder.",
    )


def _printable(name: str) -> str:
    """A file name that need not be Unicode, as text that can be stored."""
    return name.encode("utf-8", "replace").decode()


def _encoding_of(block: bytes) -> str | None:
    """The block's encoding, or None for ASCII. Another code page counts as UTF-8, which fails."""
    if b"\0" not in block[:4] and not block.startswith((b"\xff\xfe", b"\xfe\xff")):
        if block.isascii():
            return None
        # A full block may end within a character.
        whole = block.rstrip(bytes(range(128, 256))) if len(block) == _BLOCK else block
        runs = [run[0] for run in islice(re.finditer(rb"[\x80-\xff]+", whole), 1000)]
        if 10 * sum(bool(_NOT_WESTERN.search(run)) for run in runs) >= len(runs):
            return "utf-8"
    from charset_normalizer import from_bytes

    # In UTF-16 or UTF-32, each separator and line end has a zero byte.
    is_wide = b"\0" in block or block.startswith((b"\xff\xfe", b"\xfe\xff"))
    encodings = _NARROW + _WIDE if is_wide else _NARROW
    # Its default threshold is for prose: it rejects tables of Portuguese or Finnish labels.
    best = from_bytes(block, cp_isolation=encodings, threshold=2).best()
    return codecs.lookup(best.encoding).name if best else "cp1252"


class _Cursor(io.RawIOBase):
    """One of several readers of an open file, each at a position of its own."""

    def __init__(self, file: BinaryIO, turn: threading.Lock) -> None:
        self._file, self._turn, self._position = file, turn, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._turn:
            self._file.seek(self._position)
            self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._turn:
            self._file.seek(self._position)
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Generator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            block = next(self._blocks, None)
            if block is None:
                return 0
            self._rest = memoryview(block)
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count

    def close(self) -> None:
        self._blocks.close()
        super().close()


def _stream(blocks: Generator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Blocks(blocks), 1 << 16)
