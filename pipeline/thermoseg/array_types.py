"""Names for plain arrays in annotations. An array with a meaning, such as a `Mask`, is named elsewhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Booleans = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
Indices = NDArray[np.intp]
Singles = NDArray[np.float32]
Values = NDArray[Any]  # a frame's own values, of any type of number
