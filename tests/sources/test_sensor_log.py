import io

import numpy as np
import pandas as pd
import pytest

import thermoseg
from tests.sources.files import frame, frames, thermogram, written
from thermoseg.errors import UnreadableError, UsageError
from thermoseg.sources.frames import open_frames
from thermoseg.sources.options import FrameReading

STACK = np.array([thermogram(seed)[::5, ::5] / 16 + 20 for seed in range(20)]).round(2).astype("f4")
PIXELS = pd.DataFrame(STACK.reshape(20, -1))
SECONDS = np.r_[:10, 12:22] / 4
CLOCK = pd.Timestamp("2024-03-01 23:59:58") + pd.to_timedelta(SECONDS, "s")


def by_line(header=False, sep=",", decimal=".", **leading):
    table = pd.concat([pd.DataFrame(leading), PIXELS], axis=1)
    return table.to_csv(index=False, header=header, sep=sep, decimal=decimal, lineterminator="\n")


def stacked(between="", stack=STACK):
    return between.join(written(np.savetxt, each, "%.2f").decode() for each in stack)


def opened(text):
    return open_frames(io.BytesIO(text.encode()), "log.csv", FrameReading(frame_size="32x24"))


TIMED = {
    "unix seconds": by_line(time=1.7e9 + SECONDS),
    "unix milliseconds and a counter": by_line(True, n=range(20), time=(1.7e12 + 1000 * SECONDS).astype(int)),
    "iso": by_line(True, time=CLOCK),
    "iso among spaces": by_line(sep=" ", time=CLOCK),
    "decimal commas": by_line(sep=";", decimal=",", time=1.7e9 + SECONDS),
    "printed lists": "".join(
        f"{1.7e9 + time},[{line}]\n" for time, line in zip(SECONDS, by_line().splitlines(), strict=True)
    ),
}
UNTIMED = {
    "bare": by_line(),
    "serial monitor": "Sensor found\r\n" + by_line().replace("\n", ",\r\n"),
    "a counter of unknown unit": by_line(millis=range(0, 5000, 250)),
    "stacked": stacked(),
    "stacked with gaps": stacked("\n"),
    "stacked with a stray line": stacked().replace("\n", "\n \n", 1),
    "stacked with titles": stacked("Next frame\n"),
    "stacked and double spaced": stacked("\n").replace("\n", "\r\r\n"),
}
LOGS = TIMED | UNTIMED


@pytest.mark.parametrize("kind", LOGS)
def test_a_log_gives_its_frames_once_it_has_their_size(kind):
    with pytest.raises(UnreadableError, match="frame_size"):
        frames(LOGS[kind].encode(), "log.csv")
    log = opened(LOGS[kind])
    np.testing.assert_array_equal(list(log.read(range(log.count))), STACK, strict=True)
    assert [log.facts(n).time for n in range(20)] == (SECONDS.tolist() if kind in TIMED else [None] * 20)


@pytest.mark.parametrize("lines", [3, 300, 768, 1000])
def test_a_log_of_any_length_is_never_one_frame(lines):
    text = "".join((by_line().splitlines(keepends=True) * 50)[:lines])
    with pytest.raises(UnreadableError, match="frame_size"):
        frames(text.encode(), "log.csv")


@pytest.mark.parametrize("text", [TIMED["unix seconds"], stacked("\n")], ids=["by line", "stacked"])
def test_a_capture_that_starts_and_stops_within_frames_keeps_the_others(text):
    log = opened(text[1000:-1000])
    first, *sound, last = log.attempt(range(log.count))
    assert log.is_cut_short and isinstance(first, UnreadableError) and isinstance(last, UnreadableError)
    np.testing.assert_array_equal(sound, STACK[1:-1])


def test_a_garbled_time_costs_no_other_frame_its_time():
    log = opened(TIMED["unix seconds"].replace("1700000000.25", "17#0"))
    assert [log.facts(number).time for number in range(3)] == [0, None, 0.5]


def test_what_would_shift_the_pixels_is_refused():
    with pytest.raises(UnreadableError, match="rising time or counter"):
        opened(by_line().replace("\n", ",21.5\n"))
    with pytest.raises(UnreadableError, match="rising time or counter"):
        opened("\n".join(line.rpartition(",")[0] for line in TIMED["unix seconds"].splitlines()))
    with pytest.raises(UnreadableError, match="no whole number of frames"):
        opened(stacked().partition("\n")[2])


def test_frame_size_leaves_other_matrices_alone_and_admits_a_long_one():
    picture, strip = thermogram() / np.float32(4), np.vstack(STACK[:5])
    np.testing.assert_array_equal(
        frame(stacked(stack=[picture]).encode(), "a.txt", frame_size="32x24"), picture
    )
    np.testing.assert_array_equal(frame(stacked(stack=[strip]).encode(), "a.txt", frame_size="32x120"), strip)


def test_a_size_without_named_sides_is_refused():
    with pytest.raises(UsageError, match="the width and then the height"):
        thermoseg.read_frame("log.csv", frame_size=[24, 32])


@pytest.mark.parametrize("name", ["frame-a-line.csv", "stacked.txt", "frames-first.mat"])
def test_the_sample_logs(data, name):
    content = (data / "cases/small-sensor" / name).read_bytes()
    with pytest.raises(UnreadableError, match="frame_size"):
        frames(content, name)
    stack = np.array(frames(content, name, frame_size={"width": 32, "height": 24}))
    assert stack.shape == (20, 24, 32)
    np.testing.assert_allclose(
        [stack[0].min(), stack[0].max(), stack[0, 0, 0]], [22.19, 35.66, 23.17], atol=0.006
    )
