import io
import itertools
import sys

import av
import numpy as np
import pytest

from tests.sources.files import GREY, Metered, fff, frames
from thermoseg.errors import UnreadableError
from thermoseg.job.options import Dataset
from thermoseg.sources.frames import open_frames
from thermoseg.sources.options import Reading
from thermoseg.stages.costs import Place, sample_costs

SCENES = [np.roll(GREY[::2, ::2][:48], 2 * number, axis=1) for number in range(30)]
COUNTS = [scene.astype(np.uint16) * 9 + 17000 for scene in SCENES]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("uneven", [False, True])
def test_a_seq_is_read_by_range(order, uneven):
    blocks = [fff(counts, order, camera=bytes(uneven * n * 6)) for n, counts in enumerate(COUNTS)]
    opened = open_frames(io.BytesIO(bytes(uneven * 10).join(blocks)), "a.seq", Reading(polarity="black-hot"))
    assert opened.count == 30
    np.testing.assert_array_equal(list(opened.read([2, 29])), [COUNTS[2], COUNTS[29]], strict=True)


def test_the_rest_of_a_seq_is_not_loaded():
    file = Metered(b"".join(map(fff, COUNTS * 10)))
    list(open_frames(file, "a.seq", Reading()).read([250]))
    assert file.bytes_read < 4 * COUNTS[0].nbytes


def test_a_cut_seq_gives_its_sound_frames_and_then_the_cause():
    read = open_frames(io.BytesIO(b"".join(map(fff, COUNTS[:4]))[:-100]), "a.seq", Reading()).read([2, 3])
    np.testing.assert_array_equal(next(read), COUNTS[2])
    with pytest.raises(UnreadableError, match="truncated"):
        next(read)


def test_damage_within_an_uneven_seq_is_reported_however_it_is_thinned():
    blocks = [fff(counts, camera=bytes(n * 6)) for n, counts in enumerate(COUNTS)]
    blocks[7] = bytes(len(blocks[7]))
    opened = open_frames(io.BytesIO(b"".join(blocks)), "a.seq", Reading())
    outcomes = opened.attempt(range(0, opened.count, 5))
    assert [isinstance(each, UnreadableError) for each in outcomes] == [False] * 2 + [True] * 4


def test_csq_is_refused_with_a_way_to_convert_it():
    with pytest.raises(UnreadableError, match=r"CSQ.*export it as SEQ"):
        frames(fff(COUNTS[0], payload=b"\xff\xd8\xff\xf7" + bytes(99)), "a.csq")


def video(container, codec, layout, scenes=SCENES, times=range(30), rotation=0):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=25, width=80, height=48, pix_fmt=layout, gop_size=6)
        if rotation:
            stream.set_display_rotation(rotation)
        for time, scene in zip(times, scenes, strict=True):
            picture = av.VideoFrame.from_ndarray(scene, "gray16le" if scene.itemsize == 2 else "gray")
            picture.pts = time
            output.mux(stream.encode(picture))
        output.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("container", ["matroska", "avi"])
def test_ffv1_keeps_its_counts_across_dropped_frames(container):
    data = video(container, "ffv1", "gray16le", COUNTS, times=[*range(10), *range(25, 45)])
    opened = open_frames(io.BytesIO(data), "a.mkv", Reading(crop={"bottom": 2}))
    assert opened.count == 30
    wanted = [3, 4, 11, 29]
    np.testing.assert_array_equal(list(opened.read(wanted)), np.array(COUNTS)[wanted, :-2], strict=True)


@pytest.mark.parametrize(
    "kind",
    [
        ("mp4", "libx264", "yuv420p"),
        ("matroska", "libx264", "yuv420p"),
        ("avi", "libx264", "yuv420p"),
        ("avi", "mjpeg", "yuvj420p"),
        ("asf", "wmv2", "yuv420p"),
        ("mpeg", "mpeg2video", "yuv420p"),
    ],
    ids="-".join,
)
def test_any_range_of_a_video_gives_the_frames_of_a_whole_pass(kind):
    data = video(*kind)
    whole = np.array(frames(data, "a.avi"))
    assert [np.abs(whole - scene.astype(int)).mean(axis=(1, 2)).argmin() for scene in SCENES] == [*range(30)]
    for wanted in ([29], [5, 6, 7], [0, 13, 25], [12]):
        read = open_frames(io.BytesIO(data), "a.avi", Reading()).read(wanted)
        np.testing.assert_array_equal(list(read), whole[wanted])


def test_a_rotated_video_is_upright():
    first = frames(video("mp4", "libx264", "yuv420p", rotation=90), "a.mp4")[0]
    assert np.abs(first - np.rot90(SCENES[0]).astype(int)).mean() < 4


@pytest.mark.parametrize("container", ["matroska", "avi"])
def test_a_cut_video_is_reported(container):
    data = video(container, "ffv1", "gray16le", COUNTS)
    with pytest.raises(UnreadableError, match="truncated"):
        frames(data[: len(data) // 2], "a.avi")


def test_without_pyav_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UnreadableError, match=f"run {sys.executable} -m pip install av"):
        frames(b"RIFF", "a.avi")


def test_a_video_above_the_pixel_limit_is_refused(monkeypatch):
    monkeypatch.setattr("thermoseg.sources.formats.video.MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="above the limit of 1,000"):
        open_frames(io.BytesIO(video("nut", "ffv1", "gray")), "a.nut", Reading())


def test_a_dry_run_shares_the_cost_of_a_range_among_its_frames(tmp_path, monkeypatch):
    (tmp_path / "a.seq").write_bytes(b"".join(map(fff, COUNTS)))
    monkeypatch.setattr("thermoseg.stages.costs.perf_counter", itertools.count().__next__)
    places = [Place("a.seq", 3, [0, 3, 6, 9]), Place("a.seq", 29, [29])]
    assert sample_costs(Dataset(path=str(tmp_path)), places, {}).seconds == 1 / 4 + 1
