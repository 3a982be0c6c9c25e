"""Every command and every public Python call, once on a small input and once on a larger one."""

import shutil
from time import perf_counter

import numpy as np
import tifffile
from typer.main import get_command

import thermoseg
from tests.benchmarks.frames import archive, read
from tests.benchmarks.pipeline import cost
from thermoseg.cli import app

FRAMES = 80, 800  # labelled, of 320x240
IN_MEMORY = 4  # a call that takes arrays gets one in so many of the frames
# In this order, each command finds what it needs. DATA has stills, and FILM has one recording.
COMMANDS = (
    "ingest DATA --out OUT --dry-run",
    "ingest DATA --out OUT",
    "segment DATA --out OUT",
    "evaluate DATA --out OUT",
    "report DATA --out OUT",
    "run DATA --out OUT",
    "status OUT",
    "status OUT --check",
    "history OUT",
    "compare OUT",
    "export OUT --method pretrained --to NEW",
    "export OUT --method pretrained --what overlays --format zip --to NEW",
    "export OUT --format zarr --to NEW",
    "export OUT --method pavlidis --format model --to NEW",
    "measure FILM --out STUDY",
    "export STUDY --method pretrained --what overlays --format video --to NEW",
    "label STUDY --to NEW",
    "forget OUT --subject 01 --yes",
    "verify DATA --out OUT --repeats 3",
    "forget OUT --subject 00 --yes",  # which must now verify again, without that person
    "prune OUT --keep 1 --yes",
)
OF_ONE_SIZE = "demo --out NEW", "explain FRAME --out PICTURE"


def time_commands(commands, places):
    for number, command in enumerate(commands):
        named = places | {"NEW": places["OUT"].with_name(f"new{len(commands)}-{number}")}
        yield f"`thermoseg {command}`", cost(*(named.get(word, word) for word in command.split())).seconds


def python_calls(folder, places):
    """Yield each public call's name and a function that makes the call. The order matters."""
    paths = sorted(folder.glob("images/*/*"))[::IN_MEMORY]
    frames = np.stack(read(paths))
    masks = np.stack(read(folder / "masks" / path.parent.name / f"{path.stem}.png" for path in paths)) > 0
    saved, out = places["OUT"].with_name("saved.npz"), places["OUT"].with_name("python")
    yield "read_frame", lambda: [thermoseg.read_frame(path) for path in paths]
    yield "segment", lambda: thermoseg.segment(frames)
    yield "method", lambda: thermoseg.segment(frames, thermoseg.method()(lambda frame: frame > 128))
    yield "measure", lambda: thermoseg.measure(frames)
    yield "fit, and Model.save", lambda: thermoseg.fit(frames, masks, "pavlidis").save(saved)
    yield "Model.load", lambda: thermoseg.Model.load(saved)
    yield "run, with per_frame", lambda: thermoseg.run(folder, out, methods=["method2"]).per_frame
    yield "open", lambda: thermoseg.open(out)
    yield "open, and load", lambda: thermoseg.open(out).load()
    yield "label", lambda: thermoseg.label(places["STUDY"], out.with_name("drafts"))
    people = {str(number): list(frames[number::10]) for number in range(10)}
    gallery = out.with_name("gallery")
    yield "Verifier.enrol, and save", lambda: thermoseg.Verifier.enrol(people).save(gallery)
    yield (
        "Verifier.load, and verify",
        lambda: thermoseg.Verifier.load(gallery).verify(frames[0], "0", far=0.2),
    )
    yield (
        "Verifier.load, and add",
        lambda: thermoseg.Verifier.load(gallery).add("new", list(frames[:2, :, ::-1])),
    )


def time_everything(data, scratch, count):
    """The seconds that each command and call takes on so many frames."""
    folder, own = archive(data, scratch, count, masks=True), scratch / f"commands-{count}"
    shutil.rmtree(own, ignore_errors=True)
    places = {"DATA": folder, "FILM": own / "film", "OUT": own / "out", "STUDY": own / "study"}
    places["FILM"].mkdir(parents=True)
    film = np.stack(read(sorted(folder.glob("images/*/*"))[::IN_MEMORY]))
    tifffile.imwrite(places["FILM"] / "take.tif", film, photometric="minisblack")
    seconds = dict(time_commands(COMMANDS, places))
    for name, call in python_calls(folder, places):
        began = perf_counter()
        call()
        seconds[f"Python: {name}"] = perf_counter() - began
    return seconds


def run(data, scratch):
    small, large = (time_everything(data, scratch, count) for count in FRAMES)
    for name in small:
        yield name, f"{small[name]:.2f} s for {FRAMES[0]} frames, {large[name]:.2f} s for {FRAMES[1]}", ""
    own = scratch / f"commands-{FRAMES[0]}"
    places = {"OUT": own / "out", "FRAME": own / "film/take.tif", "PICTURE": own / "steps.png"}
    for name, seconds in time_commands(OF_ONE_SIZE, places):
        yield name, f"{seconds:.2f} s", ""
    timed = {command.split()[0] for command in (*COMMANDS, *OF_ONE_SIZE)}
    timed |= {name.split()[1].strip(",").partition(".")[0] for name in small if name.startswith("Python")}
    untimed = {*get_command(app).commands, *thermoseg.__all__} - timed - {"ThermosegError"}
    yield "commands and calls that are not timed here", ", ".join(sorted(untimed)) or "none", "none"
