"""Writing a result to a file, whole or not at all."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from selpred.errors import SelpredError, UsageError, listing
from selpred.result import Findings

_TEXT_FORMATS = {".csv": "csv", ".json": "json", ".md": "markdown"}
EXTENSIONS = (".parquet", *_TEXT_FORMATS)
PAGES = (".html", ".htm")
PICTURES = (".svg", ".png", ".pdf")
# The key of a Parquet file's metadata that holds the counts, assumptions and provenance.
METADATA_KEY = "selpred"


def check_target(path: Path, extensions: Collection[str] = EXTENSIONS) -> None:
    if extensions and path.suffix.lower() not in extensions:
        raise UsageError(
            f"{path}: its extension names no format that can be written here.",
            f"End the name in one of {listing(extensions)}.",
        )
    if not path.parent.is_dir():
        raise SelpredError(f"{path}: the folder {path.parent} does not exist.", "Create it first.")


@contextmanager
def replacing(path: Path, protected: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, which takes the name `path` once the block has written it."""
    if path.exists() and (
        any(os.path.lexists(other) and path.samefile(other) for other in protected)
        or _is_database(path)
    ):
        raise SelpredError(
            f"{path} is a store or an input, and will not be overwritten.", "Choose another name."
        )
    target = path.resolve()
    partial = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise SelpredError(
            f"{path} could not be written: {error.strerror or error}.",
            "Check the folder's permissions and free space. Any earlier file is unchanged.",
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def write(findings: Findings, path: Path, protected: Iterable[Path] = ()) -> None:
    from selpred.render import documents

    check_target(path, (*PAGES, *EXTENSIONS) if findings._page else EXTENSIONS)
    extension = path.suffix.lower()
    with replacing(path, protected) as partial:
        if findings._page and extension in PAGES:
            from selpred.render import html

            partial.write_bytes(html.as_page(findings._page).encode(errors="backslashreplace"))
        elif extension == ".parquet":
            import pyarrow.parquet as parquet

            metadata = {METADATA_KEY: json.dumps(documents.about(findings))}
            table = findings.frame.to_arrow().replace_schema_metadata(metadata)
            with partial.open("wb") as file:
                parquet.write_table(table, file, compression="zstd")
        else:
            partial.write_bytes(documents.as_text(findings, _TEXT_FORMATS[extension]).encode())
