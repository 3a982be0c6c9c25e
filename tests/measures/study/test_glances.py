import numpy as np
import pytest

from thermoseg.measures.scales import Scale
from thermoseg.measures.study.glances import GRID, glance_at_frames


@pytest.mark.parametrize(("shape", "dtype"), [((16, 17), "u1"), ((60, 80), "u2"), ((123, 48), ">f8")])
def test_a_cell_is_the_mean_of_its_part_of_the_frame(shape, dtype):
    frame = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    fine = frame.astype(float).repeat(GRID, axis=0).repeat(GRID, axis=1)
    expected = fine.reshape(GRID, shape[0], GRID, shape[1]).mean(axis=(1, 3))
    glances = glance_at_frames([(frame, Scale("counts"))], None)
    np.testing.assert_allclose(glances.cells[0].astype(float) + glances.room[0], expected, atol=0.1)
