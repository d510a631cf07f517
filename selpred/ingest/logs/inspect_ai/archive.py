"""The members of an Inspect AI .eval file: a zip, deflated or zstd. Nothing is extracted."""

from __future__ import annotations

import contextlib
import re
import shutil
import struct
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterator
from typing import IO, Any

from selpred.errors import InputError, quoted
from selpred.ingest import limits
from selpred.ingest.formats.json_stream import JsonWalk
from selpred.ingest.formats.sources import Source, no_room

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
# A transcript can be of any length, so in a large member it is passed over piece by piece.
_LARGE_MEMBER = 4 * limits.MIB
_TRANSCRIPT = (("events",), ("messages",), ("transcript", "events"), ("error_retries",))
_IN_FOLDER = re.compile(r"samples/.*_epoch_\d+/", re.S)
_SHELL = re.compile(_IN_FOLDER.pattern + r"sample\.json$", re.S)
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, ZstdError),
    *(OSError, EOFError, ValueError, NotImplementedError, OverflowError),
)


class Archive:
    def __init__(self, source: Source, file: IO[bytes]) -> None:
        self._name = source.name
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            raise self._damaged("the archive is cut off or damaged") from None
        # A retried sample is written again under its name, and the later one counts.
        self.members = {member.filename: member for member in self._zip.infolist()}
        allowed = limits.allowed_expansion(source.size)
        if sum(member.file_size for member in self.members.values()) > allowed:
            raise InputError(
                f"{self._name} expands to more than {allowed // limits.MIB:,} MiB, its limit.",
                "If that is its real size, convert it with `inspect log convert --to json`.",
            )

    def samples(self) -> Generator[Any]:
        """Each sample is one member, or a folder that has its transcript in chunks."""
        folders = {name.removesuffix("sample.json") for name in self.members if _SHELL.match(name)}
        for name in self.members:
            chunk = _IN_FOLDER.match(name)
            if _SHELL.match(name):
                sample, metadata = (
                    self.read(name),
                    name.removesuffix("sample.json") + "metadata.json",
                )
                if metadata in self.members and isinstance(sample, dict):
                    sample["metadata"] = self.read(metadata)
                yield sample
            elif re.match(r"samples/.*\.json$", name, re.S) and not (chunk and chunk[0] in folders):
                yield self.read(name)

    def read(self, name: str) -> Any:
        """A member's JSON. The transcript of a large sample comes back empty."""
        member = self.members[name]
        arrays = _TRANSCRIPT if member.file_size > _LARGE_MEMBER else ()
        try:
            with self._open(member) as stream:
                walk = JsonWalk(stream, f"{self._name}, member {quoted(name)}", arrays)
                for _ in walk:
                    pass
        except _DAMAGE:
            raise self._damaged(f"the member {quoted(name)} is damaged") from None
        return walk.rest

    def _open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        encrypted = member.flag_bits & 1
        if encrypted or member.compress_type not in _METHODS:
            raise InputError(
                f"{self._name}: {quoted(member.filename)} is encrypted, or packed by a method that "
                "Inspect does not use.",
                "Use the log as Inspect wrote it.",
            )
        return self._zip.open(member)

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"{self._name}: {cause}.", "Copy the log again, or wait until Inspect has written it."
        )


@contextlib.contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    with contextlib.ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(source.open())
        if not file.seekable():
            try:
                packed, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(packed, file)
            except OSError as error:
                raise no_room(error) from None
        yield Archive(source, file)
