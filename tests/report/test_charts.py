from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermoseg.report.charts import Axis, Bar, bars
from thermoseg.report.colours import Style, styles_for


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(0, 100), st.one_of(st.just(0), st.floats(1e-5, 1e4)), st.booleans())
def test_an_axis_encloses_its_range_with_a_few_ticks(low, span, whole):
    ticks = Axis.linear("", low, low + span, whole).ticks
    assert 2 <= len(ticks) <= 8 or (whole and span < 1e-4)
    assert ticks[0] <= low + 1e-4
    assert ticks[-1] >= low + span - 1e-4


def test_a_logarithmic_axis_spaces_powers_evenly():
    assert Axis.logarithmic("", 0.3, 7).place([0, 0.1, 1, 10], 0, 100) == pytest.approx([0, 0, 50, 100])


def test_bars_are_as_long_as_their_values():
    svg = bars("E1", [Bar("a", 0.1, None, Style("#000")), Bar("b", 0.3, (0.2, 0.4), Style("#111"))])
    first, second = (float(bar.get("width")) for bar in ElementTree.fromstring(svg).findall("{*}rect"))
    assert second / first == pytest.approx(3, rel=0.01)


def test_fifteen_methods_have_fifteen_colours():
    names = ["cho", "pavlidis", "chan_vese", "method1", "method2", "unet", *"abcdefghi"]
    styles = styles_for(names)
    assert len({styles[name].colour for name in names}) == 15
    assert styles_for(["method2"])["method2"] == styles["method2"]
