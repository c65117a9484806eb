"""Figures draw the numbers that they are given."""

import numpy as np

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.dataset.images import Grid
from petsubspace.reports.fit_figures import stability_figure
from petsubspace.reports.montage import Planes, Shades, montage, row

REGIONS = Parcellation("x", ("a", "b", "skull"), (1, 2, 3))


def test_stability_is_the_brains_change_from_the_reported_values():
    whole = np.array([2.0, 4.0, 1.0])
    by_end = {("MA1", "VT"): {1800.0: whole * [0.8, 0.8, 9], 3600.0: whole}}
    by_t_star = {("refLogan", "BPND"): {600.0: np.full(3, 0.1), 1800.0: -0.05 + np.zeros(3)}}
    by_t_star["refLogan", "BPND"][1200.0] = np.zeros(3)
    length, t_star = stability_figure.__wrapped__(by_end, by_t_star, REGIONS).axes
    np.testing.assert_allclose(length.lines[-1].get_xydata(), [[30, -20], [60, 0]])
    np.testing.assert_allclose(t_star.lines[-1].get_xydata(), [[10, 10], [20, 0], [30, -5]])


def test_the_heads_left_and_its_outline_are_on_the_pictures_left_however_it_is_stored():
    for flip in (1, -1):
        grid = Grid((20, 20, 20), 1, np.diag([8.0 * flip, 8, 8, 1]), code=1, sides_known=True)
        left = np.broadcast_to((np.arange(20)[::flip] < 5)[:, None, None], grid.shape)
        planes = Planes.through_head(np.ones(grid.shape), grid)
        shown = row("", planes, 1.0 * left, Shades("gray", 0, 1), [(left, "red")])
        (axes,) = montage.__wrapped__([shown]).axes
        axial, (start, end) = axes.images[-1].get_array(), axes.images[-1].get_extent()[:2]
        assert (axial[0, 0, 0], axial[0, -1, 0]) == (255, 0)
        outline = axes.lines[-1].get_xydata()
        np.testing.assert_allclose(outline[:, 0], start + (end - start) / 4)
