import numpy as np
import pandas as pd
import pytest

from tests.sources.files import GREY, frame
from thermoseg.errors import NotThermalError, UnreadableError

CELSIUS = (GREY[::5, ::5] / 6 - 3).round(2)
TABLE = pd.DataFrame(CELSIUS)
COUNTS = pd.DataFrame(GREY[::5, ::5].astype(int) * 6 + 7000)


def text(table=TABLE, sep=",", header=False, index=False, float_format="%.2f", **options):
    options["lineterminator"] = "\n"  # on every system, since the tests cut and replace line ends
    return table.to_csv(sep=sep, header=header, index=index, float_format=float_format, **options)


def prefixed(labels):
    return "".join(f"{label},{row}\n" for label, row in zip(labels, text().splitlines(), strict=True))


SPELLINGS = {
    "plain": text(),
    "german": "\ufeffDatei:;IR_1.jpg\r\nEinheit:;°C\r\n\r\n"
    + text(sep=";", decimal=",").replace("\n", ";\r\n"),
    "tabs": text(sep="\t", decimal=","),
    "spaces": text(sep=" ", decimal=","),
    "aligned": TABLE.to_string(header=False, index=False),
    "padded": text().replace(",", ", "),
    "quoted commas": text(decimal=","),
    "exponents": text(sep=" ", float_format="%.18e"),
    "double spaced": text().replace("\n", "\r\r\n"),
    "old mac": text().replace("\n", "\r"),
    "units": text(sep=";", float_format="%.2f °C"),
    "size line": "32,24\n" + text(),
    "padded title and footer": "Camera,7" + "," * 30 + "\n" + text() + "Maximum,39.5\n",
    "header": text(header=True),
    "index": text(index=True),
    "header and index": text(header=True, index=True),
    "no corner": text(header=True, index=True)[1:],
    "from one": text(TABLE.rename(index=lambda n: n + 1, columns=lambda n: n + 1), header=True, index=True),
    "worded": text(TABLE.rename(index="Row {}".format, columns="V{}".format), header=True, index=True),
    "named corner": text(header=True, index=True, index_label="Axis Y/X"),
    "millimetres": text(
        TABLE.rename(index=lambda n: n / 3, columns=lambda n: n / 3 - 5), header=True, index=True
    ),
    "counting down": text(TABLE.rename(index=lambda n: 200 - n), index=True),
    "long title": "Emissivity,0.98," * 9 + "\n" + text(),
    "bare degrees": text(sep=";", float_format="%.2f°"),
    "flir tools": prefixed(["Frame 1"] + [""] * 23),
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_gives_the_same_degrees(kind):
    np.testing.assert_array_equal(frame(SPELLINGS[kind].encode(), "a.csv"), CELSIUS.astype("f4"), strict=True)


def test_a_windows_title_does_not_matter():
    np.testing.assert_allclose(frame(f"Unit: °C\n{text()}".encode("cp1252"), "a.TXT"), CELSIUS, atol=1e-5)


def test_three_decimals_are_degrees():
    data = text(TABLE + 20, sep=";", decimal=",", float_format="%.3f").encode()
    np.testing.assert_allclose(frame(data, "a.csv"), CELSIUS + 20, atol=1e-5)


@pytest.mark.parametrize("absent", ["", "NaN", "NA", "#N/A"])
def test_absent_cells_are_nan(absent):
    holed = CELSIUS.astype("f4")
    holed[0, 0] = holed[5, 0] = holed[7, 9] = holed[-1, -1] = np.nan
    np.testing.assert_array_equal(frame(text(pd.DataFrame(holed), na_rep=absent).encode(), "a.csv"), holed)


def test_outer_rows_of_na_are_kept():
    holed = CELSIUS.astype("f4")
    holed[[0, -1]] = np.nan
    np.testing.assert_array_equal(frame(text(pd.DataFrame(holed), na_rep="NA").encode(), "a.csv"), holed)


def test_a_smooth_slope_is_no_numbering():
    slope = np.add.outer(np.arange(20), np.arange(30)).astype("f4")
    np.testing.assert_array_equal(frame(text(pd.DataFrame(slope)).encode(), "a.csv"), slope)


REFUSED = {
    "commas twice, one decimal": (text(TABLE + 20, float_format="%.1f").replace(".", ","), "decimal mark"),
    "two numbered": (text(index=True) * 2, "row numbers skip or start again"),
    "cut in a row": (text()[:-40], "line 24 .* truncated"),
    "cut early in a row": (text().rsplit(",", 28)[0], "line 24 .* truncated"),
    "cut in the last cell": (text()[:-2], "line 24 ends within a number"),
    "cut before the last decimal mark": (text()[:-4], "line 24 ends within a number"),
    "two with headings": (text(header=True) * 2, "line 26 seems to start another"),
    "error cell": (text().replace(f"{CELSIUS[2, 3]:.2f},", "#DIV/0!,", 1), "holds '#DIV/0!'"),
    "commas twice": (text().replace(".", ","), "separator and its decimal mark"),
    "thousands": (text(COUNTS.map("{:,}".format)), "thousands"),
    "thousands points": (text(COUNTS / 1000, sep=";", float_format="%.3f"), "thousands"),
    "two matrices": (text() + "\n" + text(), "line 26 seems to start another"),
    "two titled": (text() + "Frame 2\n" + text(), "line 25"),
    "two labelled": (prefixed(["Frame 1"] + [""] * 11 + ["Frame 2"] + [""] * 11), "one frame a file"),
}
NOT_MATRICES = {
    "prose": "Recorded in the lab, by day.\n" * 40,
    "landmarks": "12.5 40.1\n" * 68,
    "named columns": text(header=[f"{axis}{n}" for n in range(16) for axis in "xy"]),
    "named rows": prefixed(f"{n:03}.png" for n in range(24)),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_doubtful_matrix_is_refused_with_its_cause(kind):
    with pytest.raises(UnreadableError, match=REFUSED[kind][1]) as refusal:
        frame(REFUSED[kind][0].encode(), "a.csv")
    assert refusal.type is UnreadableError


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("picture", [CELSIUS, CELSIUS.T, GREY], ids=["32x24", "24x32", "160x120"])
def test_matrices_that_were_joined_without_a_gap_are_not_one_frame(picture, count):
    data, (height, width) = (text(pd.DataFrame(picture)) * count).encode(), picture.shape
    with pytest.raises(UnreadableError, match="set frame_size"):
        frame(data, "a.csv")
    assert frame(data, "a.csv", frame_size=f"{width}x{count * height}").shape == (count * height, width)


def test_a_matrix_with_fewer_rows_than_frame_size_says_is_refused():
    data = text(TABLE[:20]).encode()
    with pytest.raises(UnreadableError, match="has 20 rows, and frame_size says 24"):
        frame(data, "a.csv", frame_size="32x24")


def test_a_last_cell_may_end_the_file_if_it_is_whole():
    for data in (text().rstrip(), text(float_format="%g").rstrip(), text(TABLE.round(), float_format="%g")):
        assert frame(data.encode(), "a.csv").shape == CELSIUS.shape


@pytest.mark.parametrize("kind", NOT_MATRICES)
def test_other_text_is_not_thermal(kind):
    with pytest.raises(NotThermalError):
        frame(NOT_MATRICES[kind].encode(), "a.txt")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig", "cp1252"])
def test_encodings_read_alike(encoding):
    titled = "All temperatures in °F.\r\n\r\n" + text()
    np.testing.assert_array_equal(frame(titled.encode(encoding), "a.txt"), frame(text().encode(), "a.txt"))
