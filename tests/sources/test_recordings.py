import io
import itertools
import re
import sys

import av
import imagecodecs
import numpy as np
import pytest

from tests.sources.files import GREY, Metered, fff, frames
from thermoseg.api import reading
from thermoseg.errors import UnreadableError
from thermoseg.job.options import Dataset
from thermoseg.sources.frames import open_frames
from thermoseg.sources.options import FrameReading, Measuring
from thermoseg.sources.units import scale_of
from thermoseg.stages.segment.costs import SampledFrame, sample_costs

SCENES = [np.roll(GREY[::2, ::2][:48], 2 * number, axis=1) for number in range(30)]
COUNTS = [scene.astype(np.uint16) * 9 + 17000 for scene in SCENES]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("uneven", [False, True])
def test_a_seq_is_read_by_range(order, uneven):
    blocks = [fff(counts, order, camera=bytes(uneven * n * 6)) for n, counts in enumerate(COUNTS)]
    opened = open_frames(
        io.BytesIO(bytes(uneven * 10).join(blocks)), "a.seq", FrameReading(polarity="black-hot")
    )
    assert opened.count == 30
    np.testing.assert_array_equal(list(opened.read([2, 29])), [COUNTS[2], COUNTS[29]], strict=True)


def test_the_rest_of_a_seq_is_not_loaded():
    file = Metered(b"".join(map(fff, COUNTS * 10)))
    list(open_frames(file, "a.seq", FrameReading()).read([250]))
    assert file.bytes_read < 4 * COUNTS[0].nbytes


def test_a_cut_seq_gives_its_sound_frames_and_then_the_cause():
    read = open_frames(io.BytesIO(b"".join(map(fff, COUNTS[:4]))[:-100]), "a.seq", FrameReading()).read(
        [2, 3]
    )
    np.testing.assert_array_equal(next(read), COUNTS[2])
    with pytest.raises(UnreadableError, match="truncated"):
        next(read)


def test_damage_within_an_uneven_seq_is_reported_however_it_is_thinned():
    blocks = [fff(counts, camera=bytes(n * 6)) for n, counts in enumerate(COUNTS)]
    blocks[7] = bytes(len(blocks[7]))
    opened = open_frames(io.BytesIO(b"".join(blocks)), "a.seq", FrameReading())
    outcomes = opened.attempt(range(0, opened.count, 5))
    assert [isinstance(each, UnreadableError) for each in outcomes] == [False] * 2 + [True] * 4


def csq_frame(counts, encoded=None):
    return fff(counts, payload=imagecodecs.jpegls_encode(counts if encoded is None else encoded))


def test_a_csq_gives_its_counts_and_lists_a_frame_of_the_wrong_size():
    data = b"".join([*map(csq_frame, COUNTS[:3]), csq_frame(COUNTS[3], COUNTS[3][:20]), csq_frame(COUNTS[4])])
    outcomes = list(open_frames(io.BytesIO(data), "a.csq", FrameReading()).attempt(range(5)))
    assert isinstance(outcomes.pop(3), UnreadableError)
    np.testing.assert_array_equal(outcomes, [*COUNTS[:3], COUNTS[4]], strict=True)


def test_a_real_csq_has_degrees_and_times(data):
    with reading.opened(data / "camera-files/flir-recording.csq", FrameReading()) as recording:
        *sound, last = recording.attempt(range(recording.count))
        facts = [recording.facts(number) for number in range(7)]
    assert [frame.shape for frame in sound] == [(768, 1024)] * 7
    assert recording.is_cut_short and "truncated" in str(last)
    np.testing.assert_allclose([each.time for each in facts], np.arange(7) / 30, atol=0.001)
    degrees = scale_of(facts[0].calibration, "uint16", Measuring()).convert(sound[0])
    np.testing.assert_allclose([degrees.min(), degrees.max()], [16.7, 35.3], atol=0.02)


def video(container, codec, layout, scenes=SCENES, times=range(30), rotation=0, hflip=False):
    file, (height, width) = io.BytesIO(), scenes[0].shape
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate=25, width=width, height=height, pix_fmt=layout, gop_size=6)
        if rotation or hflip:
            stream.set_display_rotation(rotation, hflip=hflip)
        for time, scene in zip(times, scenes, strict=True):
            picture = av.VideoFrame.from_ndarray(scene, "gray16le" if scene.itemsize == 2 else "gray")
            picture.pts = time
            output.mux(stream.encode(picture))
        output.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("container", ["matroska", "avi"])
def test_ffv1_keeps_its_counts_across_dropped_frames(container):
    data = video(container, "ffv1", "gray16le", COUNTS, times=[*range(10), *range(25, 45)])
    opened = open_frames(io.BytesIO(data), "a.mkv", FrameReading(crop={"bottom": 2}))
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
        read = open_frames(io.BytesIO(data), "a.avi", FrameReading()).read(wanted)
        np.testing.assert_array_equal(list(read), whole[wanted])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("hflip", [False, True])
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(turns, hflip):
    first = frames(video("mp4", "libx264", "yuv420p", rotation=90 * turns, hflip=hflip), "a.mp4")[0]
    shown = np.rot90(SCENES[0], turns)[:, :: -1 if hflip else 1]
    assert np.abs(first - shown.astype(int)).mean() < 4


def times_in(recording):
    return [recording.facts(number).time for number in range(recording.count)]


@pytest.mark.parametrize(
    "kind", [("avi", "libx264"), ("avi", "mpeg4"), ("mpeg", "mpeg2video"), ("mp4", "libx264")], ids="-".join
)
def test_dropped_frames_leave_a_gap_in_the_times(kind):
    ticks = np.r_[:10, 25:45]
    # MPEG stamps only the first frame in each 2 KiB, so noise makes every frame that large.
    noisy = list(np.random.default_rng(0).integers(0, 256, (30, 96, 160), np.uint8))
    data = video(*kind, "yuv420p", noisy, ticks.tolist())
    recording = open_frames(io.BytesIO(data), "a.avi", FrameReading())
    np.testing.assert_allclose(times_in(recording), ticks / 25)


@pytest.mark.parametrize("name", ["copy.avi", "gap_h264.avi", "gap.mpg", "hflip.mp4"])
def test_ffmpegs_own_files_have_their_times_and_stand_upright(data, name):
    folder = data / "cases/video-times"
    with reading.opened(folder / name, FrameReading()) as recording:
        assert not recording.is_cut_short
        ticks = np.r_[:10, 20:40] if "gap" in name else np.arange(40)
        np.testing.assert_allclose(times_in(recording), ticks / 10)
        first, *_ = recording.read(range(recording.count))
    plain = reading.read_frame(folder / "copy.avi")[:, :: -1 if "hflip" in name else 1]
    assert np.abs(first - plain.astype(int)).mean() < 4


@pytest.mark.parametrize("container", ["matroska", "avi"])
def test_a_cut_video_is_reported(container):
    data = video(container, "ffv1", "gray16le", COUNTS)
    with pytest.raises(UnreadableError, match="truncated"):
        frames(data[: len(data) // 2], "a.avi")


def test_without_pyav_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UnreadableError, match=re.escape(f"run {sys.executable} -m pip install av")):
        frames(b"RIFF", "a.avi")


def test_a_video_above_the_pixel_limit_is_refused(monkeypatch):
    monkeypatch.setattr("thermoseg.sources.formats.video.MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="above the limit of 1,000"):
        open_frames(io.BytesIO(video("nut", "ffv1", "gray")), "a.nut", FrameReading())


def test_a_dry_run_shares_the_cost_of_a_range_among_its_frames(tmp_path, monkeypatch):
    (tmp_path / "a.seq").write_bytes(b"".join(map(fff, COUNTS)))
    monkeypatch.setattr("thermoseg.stages.segment.costs.perf_counter", itertools.count().__next__)
    places = [SampledFrame("a.seq", 3, [0, 3, 6, 9]), SampledFrame("a.seq", 29, [29])]
    assert sample_costs(Dataset(path=str(tmp_path)), places, {}).seconds == 1 / 4 + 1
