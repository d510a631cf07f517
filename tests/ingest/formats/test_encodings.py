from pathlib import Path

import pytest

from selpred.errors import InputError
from selpred.ingest.formats.sources import Source


def table(words, rows, plain=0):
    cells = ["law"] * plain + [words[i % len(words)] for i in range(rows)]
    return "id,topic\n" + "".join(f"q{i},{cell}\n" for i, cell in enumerate(cells))


def decoded(content):
    Path("run.csv").write_bytes(content)
    return b"".join(Source("run.csv").utf8_blocks()).decode()


SIZES = [(1, 0), (3, 0), (300, 0), (3, 3000)]
WESTERN = ["café", "Größe Maß", "¿Qué? niño", "“x” €5 5°±1µ", "ação não", "päivää ääni", "é", "Öl"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_western_text_is_read_in_any_usual_encoding(encoding):
    for words in WESTERN:
        for size in SIZES:
            text = table(words.split(), *size)
            assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_other_scripts_are_read_in_unicode(encoding):
    for words in ("право история", "法律 歴史", "😀😀 →∑\x1b[0m", "cafÃ©"):
        for size in SIZES:
            text = table(words.split(), *size)
            assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize(("words", "encoding"), [("право история", "cp1251"), ("νόμος", "cp1253")])
@pytest.mark.parametrize("size", SIZES)
def test_another_alphabets_code_page_is_refused(words, encoding, size):
    with pytest.raises(InputError, match="--encoding"):
        decoded(table(words.split(), *size).encode(encoding))


def test_a_cp1251_tags_file_needs_its_encoding(cli):
    Path("run.csv").write_text("id,correct\nq0,1\nq1,0\n")
    Path("tags.csv").write_bytes(table(["право"], 2).encode("cp1251"))
    cli("ingest", "run.csv")
    assert "--encoding" in cli("ingest", "tags.csv", "--kind", "tags", code=1).stderr
    cli("ingest", "tags.csv", "--kind", "tags", "--encoding", "cp1251")
    assert "право" in cli("sql", "FROM tags").stdout
