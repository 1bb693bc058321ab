"""contrib/plot.py reads what `tutti bench` writes, and tables that compare libraries."""

import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytest.importorskip("matplotlib", reason="contrib/plot.py needs Matplotlib")
plot = runpy.run_path(str(Path(__file__).parents[2] / "contrib/plot.py"))

HEADER = "collective,ranks,bytes,datatype,in_place,time_us,busbw_gb_s,wrong"
TABLE = """a warning before the table
collective         bytes      other      tutti   lead
bcast               1000       4.00       2.00   2.00
bcast               8000       8.00       4.00   2.00
tutti: mean lead 2.00, worst 2.00 (bcast 1000)
"""


def points_of(folder, text):
    (folder / "run.txt").write_bytes(text.encode())
    return plot["read_argument"](str(folder / "run.txt"), alone=True)


def lines_of(figure):
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    return labels, [[line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes]


def test_draws_both_formats_of_bench_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("a.json", "w") as out:
        bench = ["tutti", "bench", "bcast", "-e", "1k", "--json", "-J", "b.csv"]
        subprocess.run(bench, stdout=out, check=True, timeout=60)
    points = plot["read_argument"]("same=a.json", False)
    assert len(points) == 16 and points == plot["read_argument"]("same=b.csv", False)

    monkeypatch.setattr(sys, "argv", ["plot.py", "a.json", "<$x$> & y=b.csv", "-o", "out.svg"])
    plot["main"]()
    texts = set(ElementTree.parse("out.svg").getroot().itertext())
    assert {"a", "<$x$> & y", "bcast: bus bandwidth", "512 B"} <= texts


def test_draws_a_line_for_each_library_of_a_table(tmp_path):
    labels, (times, rates) = lines_of(plot["draw"](points_of(tmp_path, TABLE), ""))
    assert labels == ["tutti", "other"]
    assert times == [[[1000, 2], [8000, 4]], [[1000, 4], [8000, 8]]]
    assert rates[0] == [[1000, 0.5], [8000, 2]]


def test_reads_csv_that_a_spreadsheet_saved(tmp_path):
    rows = ["Bcast, 2,8,int8,FALSE,1.5,3,0", ",,,,,,,", "", "bcast,4,8,int8,FALSE,2.5,1,"]
    points = points_of(tmp_path, "\ufeff" + "\r\n".join([HEADER.upper(), *rows]))
    labels, (times, rates) = lines_of(plot["draw"](points, ""))
    assert labels == ["run, 2 ranks", "run, 4 ranks"]
    assert (times, rates) == ([[[8, 1.5]], [[8, 2.5]]], [[[8, 3]], [[8, 1]]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no results"),
        ("{}", "no field 'results'"),
        ("a;b\n1;2", 'no field "bytes"'),
        (f'{HEADER}\nbcast,2,8,int8,false,"1,5",3,0', 'time_us is "1,5"'),
        (f"{HEADER}\nbcast,2,8,int8,false,1.5,3,7", "at 8 bytes were wrong"),
        ("collective bytes a b\nbcast 8 1", "4 columns"),
        (TABLE * 2, "several tables"),
    ],
    ids=[
        "empty",
        "other_json",
        "other_csv",
        "decimal_comma",
        "wrong_results",
        "short_row",
        "cases",
    ],
)
def test_names_what_is_wrong_with_a_file(tmp_path, text, cause):
    with pytest.raises(SystemExit, match=cause):
        points_of(tmp_path, text)
