"""What every figure can rely on."""

from xml.etree import ElementTree

import matplotlib
import pytest

from petsubspace.reports import plotting


@plotting.as_svg
def _figure(name):
    figure, (plain, logarithmic) = plotting.panels(2)
    plain.plot([0, 1], [1, 2], "o-", label=name)
    plain.set(title=name, xlabel=plotting.MINUTES, ylabel="V_T")
    logarithmic.plot([0, 1, 2], [0, 1, 1000])
    plotting.log_scale(logarithmic)
    return figure


def _texts(svg):
    return ["".join(e.itertext()) for e in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["$\\frac{$ 5$", "<script>&amp;", "海馬", "a--b"])
def test_a_users_text_stays_text_in_the_title_and_the_legend(name):
    assert _texts(_figure(name)).count(name) == 2


def test_a_control_character_leaves_the_file_well_formed():
    assert "ab" in _texts(_figure("a\x07b"))


def test_a_logarithmic_axis_has_plain_numbers():
    assert {"10", "100", "1000"} <= set(_texts(_figure("a")))


def test_a_title_that_is_wider_than_the_figure_is_not_cut_off():
    svg = ElementTree.fromstring(_figure("w" * 300))
    assert float(svg.get("width")) == float(svg.get("viewBox").split()[2]) > 300 * 6


def test_the_bytes_are_the_same_whatever_the_callers_style_which_is_left_alone():
    first = _figure("a")
    with matplotlib.rc_context({"lines.linewidth": 9, "font.size": 30}):
        assert _figure("a") == first
        assert matplotlib.rcParams["font.size"] == 30
