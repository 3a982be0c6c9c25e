import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.sources.files import GREY, fff, saved
from tests.study import Study
from thermoseg.cluster.pool import Pool
from thermoseg.stages.ingest import cutting, files, frame_files, task_planning


def scenes(count):
    return [np.roll(GREY[::4, ::4], number // 5, axis=1) // 2 + number % 5 for number in range(count)]


def gif(frames):
    first, *rest = map(Image.fromarray, frames)
    return saved(first, "GIF", save_all=True, append_images=rest)


def tiff(frames):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for frame in frames:
            writer.write(frame, metadata=None)
    return file.getvalue()


WRITERS = {"gif": gif, "tif": tiff, "seq": lambda frames: b"".join(map(fff, frames))}


def ingested(root, scheduler, name, content, **dataset):
    study = Study(root, scheduler)
    (folder := root / "recording").mkdir()
    (folder / name).write_bytes(content)
    study.dataset = {"path": str(folder), **dataset}
    return study.run(stage="ingest", block_frames=2).view(None)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(("every", "kept"), [(1, list(range(7))), (5, [0, 5])])
def test_a_cut_is_listed_once_however_the_recording_is_thinned(tmp_path, scheduler, suffix, every, kept):
    view = ingested(tmp_path, scheduler, f"a.{suffix}", WRITERS[suffix](scenes(8))[:-100], every=every)
    assert view.catalogue["number"].tolist() == kept
    assert view.skipped["fault"].tolist() == [True]
    assert "truncated" in view.skipped["reason"][0]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_longer_recording_is_opened_no_more_often(tmp_path, scheduler, monkeypatch, suffix):
    opened, open_frames = [], frame_files.open_frames
    monkeypatch.setattr(
        frame_files, "open_frames", lambda *given: opened.append(given[1]) or open_frames(*given)
    )
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 2)
    monkeypatch.setattr(cutting, "FRAME_BYTES", 100)
    monkeypatch.setattr(task_planning, "MOST_SHARDS_OF_A_RECORDING", 8)
    for count in (32, 96):
        view = ingested(tmp_path / str(count), scheduler, f"{count}.{suffix}", WRITERS[suffix](scenes(count)))
        assert view.catalogue["number"].tolist() == list(range(count))
        assert view.skipped.empty
        assert len(view.shards) == 8
    assert 0 < opened.count(f"96.{suffix}") <= opened.count(f"32.{suffix}")


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize(("every", "shard_frames"), [(1, 4096), (3, 4096), (1, 8)])
def test_workers_share_recordings_and_store_what_one_would(
    tmp_path, scheduler, monkeypatch, every, shard_frames
):
    monkeypatch.setattr(cutting, "FRAME_BYTES", len(tiff(scenes(1))))
    monkeypatch.setattr(cutting, "RECORDING_FRAMES", 3)
    monkeypatch.setattr(cutting, "SHARD_FRAMES", shard_frames)
    monkeypatch.setattr(frame_files, "BLOCK_PIXELS", 2 * scenes(1)[0].size)  # fewer than `block_frames`
    (folder := tmp_path / "recordings").mkdir()
    frames = scenes(40)
    contents = {
        "a.tif": tiff(frames[:23]),
        "b.tif": tiff(frames[23:24]),
        "cut.tif": tiff(frames[24:])[:-100],
        "noise.tif": b"?" * 20 * cutting.FRAME_BYTES,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    study = Study(tmp_path, scheduler, subjects=1, frames=1)
    study.dataset = {"path": str(folder), "every": every}
    alone = study.run(tmp_path / "alone", "ingest", block_frames=3).view(None)

    monkeypatch.setattr(Pool, "capacity", 9)
    opened = count_calls(monkeypatch, frame_files, "open_frames")
    shared = study.run(tmp_path / "shared", "ingest", block_frames=3).view(None)
    assert alone.catalogue["path"].unique().tolist() == ["a.tif", "b.tif", "cut.tif"]
    assert shared.catalogue.equals(alone.catalogue)
    assert shared.skipped.equals(alone.skipped)
    assert shared.skipped["path"].tolist() == ["cut.tif", "noise.tif"]
    assert shared.shards == alone.shards
    assert 3 <= sum(name == "a.tif" for _, name, _ in opened) <= 9


def test_a_shared_recording_is_hashed_once(tmp_path, scheduler, monkeypatch):
    monkeypatch.setattr(cutting, "FRAME_BYTES", 100)
    monkeypatch.setattr(files, "READ_WHOLE", 1000)
    monkeypatch.setattr(Pool, "capacity", 3)
    hashed = count_calls(monkeypatch, files.hashlib, "file_digest")
    opened = count_calls(monkeypatch, frame_files, "open_frames")
    view = ingested(tmp_path, scheduler, "a.tif", tiff(scenes(20)))
    assert (len(view.catalogue), len(opened), len(hashed)) == (20, 3, 1)
