"""A video of each recording with its tracks, regions and values, for checking them by eye."""

import io
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from hashlib import sha256
from importlib.util import find_spec
from itertools import chain
from typing import Any

import cv2
import numpy as np
import pandas as pd

from thermoseg.array_types import Bytes
from thermoseg.cluster.pool import Pool
from thermoseg.disk import allowed_name
from thermoseg.errors import UsageError, install_command
from thermoseg.measures.study.quality import OK
from thermoseg.measures.study.recording import UNTIMED_FPS
from thermoseg.results.export_files import SIGNATURE
from thermoseg.stages.illustrate.face_drawing import COLOURS, with_regions
from thermoseg.stages.measure.faces import faces_of, recordings_of, times_of
from thermoseg.stages.measure.recordings import RECORDINGS
from thermoseg.stages.measure.results import read_study_columns, study_table, with_stored_study_columns
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.objects import Objects
from thermoseg.store.schema import Row
from thermoseg.store.tables import rows_of

VERSION = 1  # change it whenever a video may look different
PICTURE_HEIGHT, PANEL_WIDTH, LINE = 480, 220, 20  # pixels
SLOWEST, FASTEST = 1, 120  # frames a second
WHITE, GREY = (255, 255, 255), (150, 150, 150)
TRACK_COLOURS = ((240, 228, 66), (86, 180, 233), (230, 159, 0), (120, 230, 160), (255, 150, 200))

Colour = tuple[int, ...]


def export_videos(pool: Pool, view: View, to: Objects, folder: str) -> Counter[str]:
    """Export a video of each recording, and count the videos that were written or were there already."""
    if find_spec("av") is None:
        raise UsageError(f"writing video needs PyAV: {install_command('av')}")
    if (recordings := study_table(view, "recordings")) is None:
        raise UsageError(
            f"{view.name} has no followed recordings: run `thermoseg measure` first, and give stills an `fps`"
        )
    shards_of = view.reduced(RECORDINGS.name).groupby("recording")["shard"].unique()
    calls = []
    for recording in rows_of(recordings):
        name = recording["recording"]
        path = folder + "/".join(map(allowed_name, name.replace("*", "N").split("/"))) + ".mp4"
        calls.append((view.of_shards([view.filled[place] for place in shards_of[name]]), recording, to, path))
    written = sum(pool.map(f"{view.name}: drawing videos", _export_video, calls))
    return Counter({"videos written": written, "already there": len(calls) - written})


def _export_video(view: View, recording: Row, to: Objects, path: str) -> bool:
    key = key_of(VERSION, recording["batch"], recording["recording"], view.settings.window)
    if (there := to.get(path)) is not None:
        video, _, seal = bytes(there).rpartition(b"free" + SIGNATURE.encode())
        video, old_key = video[:-4], seal.decode(errors="replace").partition(" ")[0]
        if _sealed(video, old_key) != there:
            raise UsageError(f"{to.url}/{path} is yours, or was edited after its export: choose another --to")
        if old_key == key:
            return False
    fps = 1 / recording["step"] if recording["is_timed"] and recording["step"] > 0 else UNTIMED_FPS
    to.put(path, _sealed(_encode(_draw_frames(view, recording), min(max(fps, SLOWEST), FASTEST)), key))
    return True


def _sealed(video: bytes, key: str) -> bytes:
    """Append an MP4 box that players skip, with the key of the video's inputs and a hash of its bytes.

    A later export can then tell whether the file is current, and whether somebody has edited it.
    """
    box = f"free{SIGNATURE}{key} {sha256(video).hexdigest()}".encode()
    return video + (4 + len(box)).to_bytes(4, "big") + box


def _encode(pictures: Iterator[Bytes], fps: float) -> bytes:
    import av

    first, content = next(pictures), io.BytesIO()
    with av.open(content, "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        stream.options = {"preset": "veryfast", "crf": "21", "threads": "1"}
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
        for picture in chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return content.getvalue()


def _draw_frames(view: View, recording: Row) -> Iterator[Bytes]:
    study_columns = read_study_columns(view.store, [recording["batch"]]) if recording["faces"] else None
    # The stills of a series lie in the order of their names, so their shards are read together.
    is_one_file = view.of_shards(view.filled[:1]).catalogue["path"].eq(recording["recording"]).any()
    for shard in view.by_shard() if is_one_file else [view]:
        part = shard.fresh()
        times, numbers = times_of(part), part.catalogue["number"].to_numpy()
        rows = np.flatnonzero(recordings_of(part) == recording["recording"])
        rows = rows[np.argsort(times[rows], kind="stable")] if recording["is_timed"] else rows
        faces = faces_of(part, {})
        faces = faces[faces.index.isin(rows)]
        faces_in = _by_frame(
            faces if study_columns is None else with_stored_study_columns(faces, study_columns)
        )
        for row, (frame, _) in zip(rows.tolist(), part.picks(rows).load(view.store), strict=True):
            when = f"{times[row]:.1f} s" if recording["is_timed"] else f"frame {numbers[row]}"
            yield _draw_frame(frame, when, faces_in.get(row, []))


def _by_frame(faces: pd.DataFrame) -> dict[int, list[Row]]:
    by_frame: dict[int, list[Row]] = {}
    for frame, face in zip(faces.index.tolist(), rows_of(faces), strict=True):
        by_frame.setdefault(frame, []).append(face)
    return by_frame


def _draw_frame(frame: Bytes, when: str, faces: list[Row]) -> Bytes:
    """Draw a frame with its faces marked, and their values beside it. An unusable face is marked in grey."""
    picture, zoom = np.dstack([frame] * 3), PICTURE_HEIGHT / len(frame)
    if faces:
        with_regions(picture, frame, [])
        cv2.addWeighted(picture, 0.65, np.dstack([frame] * 3), 0.35, 0, picture)  # the skin shows through
    width = 2 * max(1, round(zoom * frame.shape[1] / 2))  # H.264 needs even sides
    canvas = np.zeros((PICTURE_HEIGHT, width + PANEL_WIDTH, 3), np.uint8)
    canvas[:, :width] = cv2.resize(picture, (width, PICTURE_HEIGHT))

    lines: list[tuple[str, Colour]] = [(f"{when}  {faces[0]['condition'] if faces else ''}", WHITE)]
    for face in sorted(faces, key=lambda face: (face["quality"] != OK, face["track"])):
        is_used, name = face["quality"] == OK, f"track {face['track']}"
        colour: Colour = TRACK_COLOURS[(face["track"] - 1) % len(TRACK_COLOURS)] if is_used else GREY
        left, top, across, down = (round(zoom * face[side]) for side in ("x", "y", "width", "height"))
        cv2.rectangle(canvas, (left, top), (left + across, top + down), colour, 2)
        _write(canvas, name, (left, max(top - 6, 14)), colour)
        lines += [("", WHITE), (name if is_used else f"{name}: {face['quality']}", colour)]
        for region in COLOURS if is_used else ():
            value = "hidden" if np.isnan(face[region]) else f"{face[region]:.2f} {face['unit']}"
            lines.append((f"  {region} {value}", tuple((255 + 2 * each) // 3 for each in COLOURS[region])))
    for number, (text, colour) in enumerate(lines, start=1):
        _write(canvas, text, (width + 12, LINE * number + 4), colour)
    return canvas


def _write(canvas: Bytes, text: str, place: tuple[int, int], colour: Colour) -> None:
    (x, y), ((width, height), depth) = place, cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    cv2.rectangle(canvas, (x - 1, y - height - 1), (x + width, y + depth), (0, 0, 0), cv2.FILLED)
    cv2.putText(canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
