"""Video, through PyAV. Frames are found by their timestamps, so dropped frames shift nothing."""

import hashlib
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from thermoseg.errors import UnreadableError, install_command
from thermoseg.sources.formats.base import MAX_PIXELS, Decoded, FrameFacts, FrameShape, Pixels, check_size

# No playlists: they would have FFmpeg open other files and addresses.
_CONTAINERS = "avi,matroska,webm,mov,mp4,asf,mpeg,mpegts,nut"


class _Packet(NamedTuple):
    """What the container says of one compressed frame."""

    time: int | None  # at which it is shown
    decoding_time: int | None
    is_key: bool
    is_corrupt: bool
    is_shown: bool


class _VideoIndex(NamedTuple):
    """What is needed to find any frame of one video without decoding the frames before it."""

    times: list[int]  # of every frame, in the order shown
    key_frames: list[int]  # the frames at which decoding can start
    orientation: int
    truncated: bool
    timed: bool  # whether decoded frames carry these times; if not, they are counted from the start
    seconds: list[float] | None  # of every frame, from the first


_indexes: dict[bytes, _VideoIndex] = {}  # a worker opens one recording again for each of its shards


def decode(file: BinaryIO, frame_shape: FrameShape | None) -> Decoded:
    """Open a video, and index its frames unless this process has done so lately."""
    key = _quick_digest(file)
    if (index := _indexes.get(key)) is None:
        if len(_indexes) >= 8:
            _indexes.clear()
        index = _indexes[key] = _build_index(file)
    count = len(index.times) + index.truncated  # reading the frame after the last sound one reports the cut
    return Decoded(
        count,
        lambda wanted: _read_frames(file, index, wanted),
        index.orientation,
        lossy=True,
        is_cut_short=index.truncated,
        facts=lambda number: FrameFacts(index.seconds[number] if index.seconds else None),
    )


def _quick_digest(file: BinaryIO) -> bytes:
    """Return a hash of a file's size and of its first and last bytes."""
    size = file.seek(0, os.SEEK_END)
    digest = hashlib.sha256(str(size).encode())
    for start in (0, max(0, size - 65536)):  # the header, and the container's own index
        file.seek(start)
        digest.update(file.read(65536))
    return digest.digest()


def _open_container(file: BinaryIO) -> Any:
    try:
        import av
    except ImportError:
        raise UnreadableError(f"reading video needs PyAV: run {install_command('av')}") from None
    file.seek(0)
    return av.open(file, "r", options={"format_whitelist": _CONTAINERS, "max_pixels": str(MAX_PIXELS)})


def _build_index(file: BinaryIO) -> _VideoIndex:
    """Index a video by walking its packets. Only the first frame is decoded."""
    with _open_container(file) as container:
        if not container.streams.video:
            raise UnreadableError("holds no video, or is truncated")
        stream = container.streams.video[0]
        if not stream.height:  # which is how FFmpeg reports a size beyond max_pixels
            raise UnreadableError(f"its frames are above the limit of {MAX_PIXELS:,} pixels, or damaged")
        check_size(stream.height, stream.width)
        stream.codec_context.thread_count = 1  # a worker has one core
        packets, first = [], None
        for packet in container.demux(stream):
            if packet.size:
                flags = packet.is_keyframe, packet.is_corrupt, not packet.is_discard
                packets.append(_Packet(packet.pts, packet.dts, *flags))
            if first is None:
                first = next(iter(packet.decode()), None)
        if first is None:
            raise UnreadableError("holds no frame that can be decoded")
        truncated = packets[-1].is_corrupt or _ends_early(stream, packets)
        shown = [packet for packet in packets[: len(packets) - packets[-1].is_corrupt] if packet.is_shown]
        times = sorted({packet.time for packet in shown if packet.time is not None})
        # These containers leave FFmpeg to guess the times.
        guessing = ("mpeg", "avi", "asf") if stream.codec_context.has_b_frames else ("mpeg",)
        are_guessed = container.format.name in guessing
        orientation = _orientation(first)
        if are_guessed or len(times) < len(shown):
            seconds = _seconds_by_decoding_times(stream, shown)
            return _VideoIndex(list(range(len(shown))), [0], orientation, truncated, False, seconds)
        seconds = [float((time - times[0]) * stream.time_base) for time in times]
    key_times = {packet.time for packet in shown if packet.is_key}
    key_frames = [number for number, time in enumerate(times) if time in key_times or not number]
    return _VideoIndex(times, key_frames, orientation, truncated, True, seconds)


def _seconds_by_decoding_times(stream: Any, packets: list[_Packet]) -> list[float] | None:
    """Return each frame's seconds from the first, for a video that does not say when its frames are shown.

    The times are worked out from when the packets are decoded. A frame is shown when it leaves the decoder,
    which holds back a fixed number of frames. The result is None if the decoding times go backwards, or if
    the video has neither those times nor a frame rate.
    """
    stamped = [(number, packet.decoding_time) for number, packet in enumerate(packets)]
    numbers, times = np.reshape([pair for pair in stamped if pair[1] is not None], (-1, 2)).T
    steps = np.diff(times) / np.diff(numbers)
    if not len(steps):
        rate = stream.guessed_rate
        return [float(number / rate) for number in range(len(packets))] if rate else None
    if steps.min() < 0:  # the clock starts again, as in files that were joined
        return None
    leaving = np.arange(len(packets)) + stream.codec_context.reorder_depth
    beyond = leaving - leaving.clip(numbers[0], numbers[-1])
    shown = np.interp(leaving, numbers, times) + beyond * np.median(steps)
    return list(((shown - shown[0]) * stream.time_base.numerator / stream.time_base.denominator).tolist())


def _orientation(frame: Any) -> int:
    """Return the EXIF orientation that turns and mirrors a frame as the video's display matrix does."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    # What a step to the right and a step down in the stored frame become on the screen.
    right, down = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(right[0]) >= abs(right[1]):
        return ((1, 4), (2, 3))[right[0] < 0][down[1] < 0]
    return ((5, 8), (6, 7))[down[0] < 0][right[1] < 0]


def _ends_early(stream: Any, packets: list[_Packet]) -> bool:
    """Whether the header promises more than the file holds."""
    if stream.container.format.name == "avi":  # its count is of ticks, of which a frame may last many
        ticks = [packet.decoding_time or 0 for packet in packets]
        step = np.median(np.diff(ticks)) if len(ticks) > 1 else 1
        return bool(ticks[-1] + 2 * step < stream.frames and len(packets) < stream.frames)
    times = sorted(packet.time or 0 for packet in packets)
    if stream.frames or "DURATION" not in stream.metadata:
        return bool(len(packets) < stream.frames)
    hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
    longest_gap = int(np.diff(times).max(initial=0)) or 1 / stream.time_base
    return bool(
        (times[-1] + 2 * longest_gap) * stream.time_base < hours * 3600 + minutes * 60 + seconds - 0.01
    )


def _read_frames(file: BinaryIO, index: _VideoIndex, wanted: Sequence[int]) -> Iterator[Pixels]:
    """Yield the frames with these ascending numbers, and seek where a key frame spares some decoding."""
    frames: Iterator[tuple[int, Any]] = iter(())
    position = -1
    with _open_container(file) as container:
        container.streams.video[0].codec_context.thread_count = 1  # a worker has one core
        for number in wanted:
            if number == len(index.times):
                raise UnreadableError(f"the file is truncated after {number} frames")
            key = index.key_frames[bisect_right(index.key_frames, number) - 1]
            if position < 0 or key > position + 1:
                frames = _frames_from(container, index, key)
            position, frame = next((item for item in frames if item[0] >= number), (-1, None))
            if frame is None or position != number or frame.is_corrupt:
                raise UnreadableError(f"frame {number} is damaged")
            yield _frame_pixels(frame)


def _frames_from(container: Any, index: _VideoIndex, key: int) -> Iterator[tuple[int, Any]]:
    """Yield pairs of a frame's number and PyAV's decoded frame, from the key frame with the number `key` on.

    A video whose index is not `timed` cannot be sought in, and is decoded from its first frame.
    """
    stream = container.streams.video[0]
    if not index.timed:
        yield from enumerate(container.decode(stream))
        return
    # Some containers seek only roughly, and may land too late.
    earlier = index.key_frames[max(0, bisect_left(index.key_frames, key) - 2)]
    for time in (index.times[key], index.times[earlier], 0):
        if key:
            container.seek(time, stream=stream)
        packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
        start = next(packets, None)
        if start is not None and (start.pts <= index.times[key] or not key):
            break
    for packet in chain([start] if start else [], packets):
        for frame in packet.decode():
            if frame.pts >= index.times[key]:
                yield bisect_left(index.times, frame.pts), frame


def _frame_pixels(frame: Any) -> Pixels:
    check_size(frame.height, frame.width)
    colour = "rgb24" if frame.format.components[0].bits <= 8 else "rgb48le"
    pixels: Pixels = frame.to_ndarray(format=None if frame.format.name.startswith("gray") else colour)
    return pixels.copy()  # the decoder may still predict from this buffer
