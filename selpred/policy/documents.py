"""What calibrator and policy files share: a format name, a version and a checksum."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selpred.errors import InputError

Document = dict[str, Any]

VERSION = 1
_RESTORE = "Copy it again, or write it again with selpred."


def sealed(kind: str, content: Mapping[str, Any]) -> Document:
    document = {"format": f"selpred-{kind}", "version": VERSION, **content}
    return document | {"checksum": _checksum(document)}


def as_json(document: Document) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def read(path: str | os.PathLike[str], kind: str) -> Document:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", f"Name a {kind} file.") from None
    except (ValueError, RecursionError):
        raise InputError(
            f"{path} is damaged, or is no {kind} file: it is not valid JSON.", _RESTORE
        ) from None
    if not isinstance(document, dict):
        raise _foreign(str(path), kind)
    return document


def verify(document: Mapping[str, Any], kind: str, source: str) -> None:
    if document.get("format") != f"selpred-{kind}":
        raise _foreign(source, kind)
    version = document.get("version")
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(
            f"{source} is a {kind} of version {version}, from a newer selpred; this one reads "
            f"up to version {VERSION}.",
            "Upgrade selpred.",
        )
    with understood(source):
        content = {key: value for key, value in document.items() if key != "checksum"}
        if version != VERSION or document.get("checksum") != _checksum(content):
            raise InputError(
                f"{source} is damaged or was edited: its checksum does not match.", _RESTORE
            )


@contextmanager
def understood(source: str) -> Iterator[None]:
    """Report a document of the wrong shape as damaged."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{source} is damaged: {fault}.", _RESTORE) from None
    except RecursionError:
        raise InputError(f"{source} is damaged: it nests too deeply.", _RESTORE) from None


def number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{str(value)[:40]} stands where a finite number belongs")
    return float(value)


def optional_number(value: object) -> float | None:
    return None if value is None else number(value)


def _foreign(source: str, kind: str) -> InputError:
    writer = "selpred threshold --policy FILE" if kind == "policy" else "selpred calibrate -o FILE"
    return InputError(f"{source} is not a {kind} file.", f"`{writer}` writes one.")


def _checksum(content: Mapping[str, Any]) -> str:
    # Tools that reformat JSON reorder keys and write 1.0 as 1, neither of which is damage.
    plain = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
