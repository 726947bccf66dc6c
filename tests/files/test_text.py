"""Delimited text: ordinary forms give the clean result, and damage is named with its line."""

import bz2
import gzip
import lzma

import pyarrow as pa
import pytest

import fairchecks as fc

CLEAN = "g,p,note\nEspañol,1,x\nEspañol,0,x\nEnglish,0,x\nEspañol,1,x\nEnglish,0,x\n"
RIGHT = {"Español": (2, 3), "English": (0, 2)}
HEAD, BODY = CLEAN.split("\n", 1)
SECRET = "000-12"

FORMS = {
    "semicolons": (CLEAN.replace(",", ";"), "';' as the separator"),
    "pipes": (CLEAN.replace(",", "|"), "'|' as the separator"),
    "sep line": ("sep=:\n" + CLEAN.replace(",", ":"), ""),
    "byte order mark": (CLEAN.encode("utf-8-sig"), ""),
    "UTF-16": (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), "separator"),
    "UTF-32": (CLEAN.encode("utf-32"), ""),
    "cp1252": (CLEAN.replace("\n", "\r\n").encode("cp1252"), "cp1252"),
    "cp1252 and control characters": (CLEAN.replace("x", "\x01\x02").encode("cp1252"), "cp1252"),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "CR CR LF": (CLEAN.replace("\n", "\r\r\n"), ""),
    "Ctrl-Z": (CLEAN + "\x1a", ""),
    "no last line end": (CLEAN[:-1], "no line end"),
    "title": ('Scores for "March", by g\n\n' + CLEAN, "line 3 as the header"),
    "blank lines": (f"\n{HEAD}\n\n,,\n  \n,\n{BODY} , ,\n\n", ""),
    "other case": (" G,P ,Note\n" + BODY, "' G' as 'g'"),
    "spaces": (CLEAN.replace(",x", ',"x, y"').replace(",", ", "), "spaces"),
    "rows end in a separator": (HEAD + "\n" + BODY.replace("\n", ",\n"), ""),
    "header ends in a separator": (HEAD + ",\n" + BODY, ""),
    "cells of several lines": (CLEAN.replace("x", '"one,\n""two""\n\nthree"'), ""),
    "inches": (CLEAN.replace("x", "5'10\""), ""),
    "joined files": (CLEAN.replace("English", '\ufeff"G",p,note\nEnglish'), "2 repeats"),
    "unused name twice": (CLEAN.replace("note", "n,n").replace("x", "x,y"), ""),
    "same column twice": (CLEAN.replace("note", "p").replace("1,x", "1,1").replace("x", "0"), ""),
    "yes and no": (CLEAN.replace("1", "YES").replace("0", "False"), ""),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), ""),
    "bzip2": (bz2.compress(CLEAN.encode()), ""),
    "xz": (lzma.compress(CLEAN.encode()), ""),
    "zstd": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_result_and_notes_its_guess(read, form):
    content, note = FORMS[form]
    assert read(content) == RIGHT
    assert note in read.notes
    assert bool(note) == bool(read.notes)


ROW = f"a,1,{SECRET}\n"
TOP = 'Title\n\ng,p,note\na,0,"two\nlines"\n\n' + ROW * 120  # the next line is number 127

DAMAGE = {
    "short row": (f"{SECRET},1\n{ROW}", "Line 127 has 2 cells"),
    "long row": (f"a, UK,1,{SECRET}\n{ROW}", "Line 127 has 4 cells"),
    "long row that ends empty": (f"a, UK,1,\n{ROW}", "Line 127 has 4 cells"),
    "a long row makes up for a short one": (f"a,1,x,{SECRET}\na,1\n", "Line 127 has 4 cells"),
    "cut in a row": (SECRET, "Line 127 has 1 cell.*cut short"),
    "cut in a quote": (f'a,1,"{SECRET}', "line 127 never closes"),
    "open quote": (f'a,1,"x\n{ROW * 9}', "line 127 never closes"),
    "open quote before another": (f'a,1,"x\n{ROW * 9}a,1,"y"\n', "opens on line 127"),
    "two stray quotes": (f'a,1,"x\n{ROW * 9}a,1,5"\n', "line 127 takes in 10 more lines"),
    "zeros": ("\0\0\0\0", "Line 127 holds a NUL"),
    "header in another order": ("p,g,note\n1,a,x\n", "Line 127 is a header"),
    "total": ("Total,120,\n", "Line 127 looks like a total"),
    "short total": ("Grand total:,120\n", "Line 127 looks like a total"),
    "subtotal": (f"a Total,1,x\n{ROW}", "Line 127 looks like a total"),
}


@pytest.mark.parametrize("size", [64, 1 << 20])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_with_its_real_line_and_without_its_row(read, chunk_bytes, kind, size):
    rest, words = DAMAGE[kind]
    chunk_bytes(size)
    with pytest.raises(fc.DataError, match=f"t.csv: .*{words}") as error:
        read((TOP + rest).replace("\n", "\r\n"))
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        (f'g,p,"x\na,1,{SECRET}\nb,0,5"\nb,1,x\n', "line 1 takes in 2 more lines"),
        (f"{SECRET},a,1\n{SECRET},b,0\n", "no header that names 'g' or 'p'"),
        (f"{SECRET},g,1\n{SECRET},b,0\n", "no column 'p'"),
        (f"a,1,{SECRET}\n{CLEAN}", "line 1 above it looks like a row"),
        ("g,p,p\na,1,1\nb,1,0\n", "named 'p', and they differ on line 3"),
        ("p,g\n1,female\n0,male\n1,fem", "line 4 .*cut short"),
        ("g,p\na,1\nb,0\nb,", "line 4 .*cut short"),
        ("g,p\ng,p\ng,q\nh,p\n", "may be a person or a repeat"),
        (CLEAN.encode() + BODY.encode("cp1252"), "neither all UTF-8 nor all cp1252"),
        (CLEAN.encode("utf-16-le"), "utf-16-le"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-6], "cut short"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-6], "cut short"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(read, content, words):
    with pytest.raises(fc.DataError, match=words) as error:
        read(content)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
        (CLEAN.replace(",", "^"), {"separator": "^"}),
        (CLEAN.replace(",", "\t"), {"separator": "tab"}),
        ("a,1,x\n" * 150 + CLEAN, {"header_line": 151}),
        (CLEAN.replace("x", '"x'), {"quotes": "ignore"}),
        (CLEAN.replace("x", '"x\na,b,c"'), {"quotes": "trust"}),
    ],
)
def test_an_option_overrides_a_guess_and_needs_no_note(read, content, options):
    assert (read(content, **options), read.notes) == (RIGHT, "")


@pytest.mark.parametrize(
    ("content", "suite"),
    [
        ("id,g,p\n1,a,1\n2,b,0\nTOTAL,a,1\n", {}),
        ("id,g,p\n1,a,1\n2,b,0\nSum,,1\n", {}),
        ("g,p\na,1\nb,0\nAll,1\n", {}),
        ('g,p\na,1\nb,0\n"(overall)",1\n', {}),
        ("id,g,p\n1,a,1\n2,b,0\nZwischensumme,a,1\n", {}),
        ("g,region,p,n\na,N,1,1\nb,N,0,1\na,Total,1,1\n", {"count": "n"}),
        ("g,s\na,0.9\nb,0.2\n,1.1\n", {"cutoff": 0.5}),
    ],
)
def test_a_total_is_refused_or_dropped_or_kept(read, content, suite):
    with pytest.raises(fc.DataError, match="Line 4 looks like a total.*--totals"):
        read(content, suite)
    assert read(content, suite, totals="drop") == {"a": (1, 1), "b": (0, 1)}
    assert "1 total row" in read.notes
    assert sum(people for _, people in read(content, suite, totals="keep").values()) == 3


def test_names_that_only_resemble_a_total_are_people(read):
    content = "name,g,p,loss\nSum,a,1,total\nTotal Quality Ltd,b,0,x\n"
    assert read(content) == {"a": (1, 1), "b": (0, 1)}


def test_a_row_with_only_unused_cells_is_not_blank(read):
    with pytest.raises(fc.DataError, match="missing_values"):
        read("g,p,id\na,1,1\n,,2\n")


def test_a_first_row_that_begins_like_a_packed_file_is_text(read):
    assert read("g,p\nx^,1\nb,0\n") == {"x^": (1, 1), "b": (0, 1)}


@pytest.mark.parametrize(
    "options",
    [
        {"decimal": ","},
        {"separator": "ab"},
        {"encoding": "base64"},
        {"header_line": 0},
        {"totals": None},
        {"null_values": [1]},
        {"sheet": 1},
    ],
)
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(fc.SpecError, match=f"{next(iter(options))} .*must be"):
        fc.scan("t.csv", **options)


@pytest.mark.parametrize(
    "groups",
    [["F", "M"], ["!", "~"], ["a", "é"], ["a", "bc"], ["a", "b", ""], ["a", "", "bc"]],
)
@pytest.mark.parametrize("size", [16, 1 << 20])
def test_groups_of_one_character_keep_their_names_beside_any_others(
    read, chunk_bytes, groups, size
):
    chunk_bytes(size)
    rows = "".join(f"{group},{decision}\n" for decision in (1, 0, 0) for group in groups)
    assert read("g,p\n" + rows) == {group or None: (1, 3) for group in groups}
