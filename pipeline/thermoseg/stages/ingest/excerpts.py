"""Cut recordings into excerpts for several workers, so that a single file keeps all of them busy.

Opening a recording can cost as much as reading all of it, so it gets at most one excerpt for each worker.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple


class Excerpt(NamedTuple):
    """Some consecutive frames of one recording.

    The start and the end are fractions of the recording's length, which is known only once the file is open.
    """

    start: Fraction = Fraction(0)
    stop: Fraction = Fraction(1)

    def of(self, numbers: range, block_frames: int) -> range:
        """Return the part of a recording's frame `numbers` that this excerpt covers.

        The part begins and ends between blocks of `block_frames`, so the blocks are the same however the
        recording is cut.
        """
        if self == WHOLE:  # every still comes this way, and fractions are slow
            return numbers
        blocks = math.ceil(len(numbers) / block_frames)
        start, stop = (math.ceil(end * blocks) * block_frames for end in self)
        return numbers[start:stop]


WHOLE = Excerpt()


def count_batches(frames_by_shard: Sequence[int], workers: int, block_frames: int) -> list[int]:
    """Return, for each shard, how many batches should read the shard's recordings to keep all workers busy.

    `frames_by_shard` counts the frames in each shard's recordings.
    """
    in_a_batch = max(block_frames, math.ceil(sum(frames_by_shard) / workers))
    return [max(1, math.ceil(frames / in_a_batch)) for frames in frames_by_shard]


def excerpts_of_batch(sizes: Sequence[int], index: int, count: int) -> Iterator[tuple[int, Excerpt]]:
    """Yield the excerpts that batch `index` reads, each after its recording's position in `sizes`.

    The recordings, whose file sizes are `sizes`, are laid end to end and cut into `count` equal batches.
    Nothing is yielded if `index` is `count` or more.
    """
    start, stop = (Fraction(sum(sizes) * end, count) for end in (index, index + 1))
    for position, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
        first = end - size
        if start < end and first < stop:
            yield (
                position,
                Excerpt(max(WHOLE.start, (start - first) / size), min(WHOLE.stop, (stop - first) / size)),
            )
