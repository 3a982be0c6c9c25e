"""A dataset that is streamed into pages comes out as if it were listed whole, down to its shards' keys."""

import os
import random
import shutil
import tracemalloc
import zipfile
from types import SimpleNamespace

import pytest

from tests.servers import bucket, minio  # noqa: F401
from tests.sources.test_pages_by_folder import FOLDERS, LAYOUTS
from tests.study import masks_of, phantom, save
from thermoseg.errors import ThermosegError
from thermoseg.forgetting.exclusions import Exclusions
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems import local, zip_directory
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing import by_folder, pages
from thermoseg.sources.listing.dataset import list_dataset
from thermoseg.sources.listing.pages import map_in_this_process
from thermoseg.sources.listing.planning import list_page_by_page, single_page
from thermoseg.sources.listing.streamed import plan_streamed_pages
from thermoseg.stages import context
from thermoseg.stages.ingest import cutting
from thermoseg.stages.ingest.shard_planning import ShardPlanner, StoreShelf
from thermoseg.store.in_memory import DryRunStore
from thermoseg.store.tables import joined

NAMES = ["1.png", "2.jpg", "2.png", "2.jpg.png", "z.tif", "Z.bmp", "1_mask.png", "gt_7.png", "7.png", "n.pdf"]
NAMES += ["2.json", "Z.json"]
NAMES += ["7.json", "z.json"]


def planned(dataset, listing_pages, store):
    return ShardPlanner(dataset, Exclusions(), store).plan(
        listing_pages, map_in_this_process, lambda *ends: ()
    )


def told(plan):
    notes = sorted(set(plan.notes.itertuples(index=False, name=None)))
    return [files[:5] for files in plan.shards], notes


def streamed(dataset):
    store = DryRunStore()
    if not (listing_pages := plan_streamed_pages(Location(dataset.path), dataset, [], StoreShelf(store))):
        return None
    plan = planned(dataset, listing_pages, store)
    groups = {"/".join(path.split("/")[:2]) for path in store.files}
    assert groups == {files.rows for files in plan.shards}  # and nothing else is left behind
    return None if plan.is_empty else told(plan)


def whole(dataset):
    return told(planned(dataset, [single_page(Location(dataset.path), dataset, [])], None))


def random_manifest(choose, root):
    paths = [str(path.relative_to(root)) for path in root.rglob("*.*") if str(path).isascii()] + ["gone.png"]
    spellings = [str, str, str.upper, lambda path: path.replace("/", "\\"), lambda path: f"{root}/./{path}"]
    columns = choose.choice([["image"], ["image", "mask"], ["pose", "image", "mask", "subject"]])
    lines = ["A title", ",".join(columns), "# a comment"]
    for image in choose.sample(sorted(paths), (len(paths) + 1) // 2):
        mask = choose.choice([*sorted(set(paths) - {image}), "", "NA"])
        row = {
            "image": image.removeprefix("images/"),
            "mask": mask,
            "subject": image[:2].lower(),
            "pose": "x",
        }
        lines.append(",".join(choose.choice(spellings if "." in row[c] else [str])(row[c]) for c in columns))
    (root / "Manifest.csv").write_text("\n".join([*lines, lines[-1]]))


@pytest.mark.parametrize("has_manifest", [False, True])
@pytest.mark.posix
def test_random_layouts(tmp_path, monkeypatch, has_manifest):
    compared = 0
    for seed in range(40):
        choose, root = random.Random(seed), tmp_path / str(seed)
        monkeypatch.setattr(pages, "PAGE_FILES", choose.choice([3, 7, 15]))
        monkeypatch.setattr(cutting, "SHARD_FRAMES", choose.choice([2, 5]))
        folders = choose.choice([*FOLDERS, ["images", "masks"], [""], ["{}", "truth/v1/{}", "masks"]])
        for folder in folders:
            for person in choose.sample(["a", "a b", "b", "B", os.fsdecode(b"\xe9")], 3):
                (place := root / folder.format(person)).mkdir(parents=True, exist_ok=True)
                for name in choose.sample(NAMES, choose.randrange(4)):
                    (place / name).write_text("x")
        (root / "link.png").symlink_to("nothing")
        settings = choose.choice(LAYOUTS) | ({"masks": "truth/v1"} if "truth/v1/{}" in folders else {})
        if has_manifest:
            random_manifest(choose, root)
        dataset = Dataset.parse(settings | {"path": str(root)}, "")
        try:
            expected = whole(dataset)
        except ThermosegError as error:
            try:
                assert streamed(dataset) is None, (seed, error)
            except type(error):
                continue
        else:
            assert streamed(dataset) == expected, seed
            compared += 1
    assert compared > 15


def write_flat(root, count, folders=("images", "masks")):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for number in range(count):
            (root / folder / f"{number:05}.png").write_text("x")
    return root


@pytest.mark.parametrize("folders", [("images", "masks"), ("thermal", "masks")])
@pytest.mark.parametrize("page_files", [7, 60])
def test_cuts_do_not_depend_on_the_pages(tmp_path, monkeypatch, folders, page_files):
    monkeypatch.setattr(pages, "PAGE_FILES", page_files)
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 12)
    dataset = Dataset(path=str(write_flat(tmp_path, 200, folders)))
    pieces, notes = streamed(dataset)
    assert (pieces, notes) == whole(dataset) and len(pieces) > 17 and not notes
    location = Location(dataset.path)
    tables = [listing.files for listing in list_page_by_page(location, dataset, [])]
    assert len(tables) > 1 and joined(tables).equals(list_dataset(location, dataset).files)


def test_an_archive_and_a_bucket(tmp_path, bucket, monkeypatch):  # noqa: F811
    monkeypatch.setattr(pages, "PAGE_FILES", 5)
    monkeypatch.setattr(by_folder, "MOST_FILES_IN_A_FOLDER", 5)
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 3)
    root = write_flat(tmp_path / "set", 9)
    for path in root.rglob("*.png"):
        bucket.put(f"flat/{path.relative_to(root).as_posix()}", path)
    assert not by_folder.plan_pages_by_folder(
        Location("s3://faces/flat"), Dataset(path="."), [], map_in_this_process
    )
    for path in ("s3://faces/flat", shutil.make_archive(root, "zip", root)):
        assert streamed(Dataset(path=path)) == whole(Dataset(path=path))


@pytest.mark.parametrize(
    ("last_line", "fault"),
    [
        (b"images/00000.png,bob", "lines 2 and 12 both list"),
        (b"images/gone.png,ADA", "line 12: subject 'ADA' is also spelt 'ada'"),
        (b",ada", "line 12: names no image"),
        (b"images/gone.png,Jos\xe9", "not UTF-8"),
    ],
)
def test_faults_that_lie_in_different_pages(tmp_path, monkeypatch, last_line, fault):
    monkeypatch.setattr(pages, "PAGE_FILES", 3)
    lines = "".join(f"images/{number:05}.png,ada\n" for number in range(10))
    (write_flat(tmp_path, 10) / "manifest.csv").write_bytes(f"image,subject\n{lines}".encode() + last_line)
    for listed in (whole, streamed):
        with pytest.raises(ThermosegError, match=fault):
            listed(Dataset(path=str(tmp_path)))


def test_the_streaming_task_holds_one_page_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_FILES", 200)
    monkeypatch.setattr(local, "FILES_AT_A_TIME", 200)
    peaks = []
    for count in (500, 500, 3000):  # the first warms up
        root = write_flat(tmp_path / str(len(peaks)), count, ["images"])
        (root / "manifest.csv").write_text("\n".join(["image", *(f"{n:05}.png" for n in range(count))]))
        tracemalloc.start()
        plan_streamed_pages(
            Location(str(root)), Dataset(path=str(root)), [], SimpleNamespace(put=lambda table: "")
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2500 < 40  # bytes a file; a name alone takes 65


def test_a_worker_holds_no_archives_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(zip_directory, "RECORDS", 100)
    peaks = []
    for count in (500, 500, 3000):
        with zipfile.ZipFile(path := tmp_path / f"{len(peaks)}.zip", "w") as archive:
            for number in range(count):
                archive.writestr(f"{len(peaks)}/{number}.png", str(number))
        tracemalloc.start()
        assert sum(map(len, Location(str(path)).stream_entries())) == count
        assert Location(str(path)).read("499.png") == b"499"
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 2500 < 40


def test_another_programs_masks_are_matched_alike_shard_by_shard(study, monkeypatch):
    monkeypatch.setattr(cutting, "SHARD_FRAMES", 1)  # so that frames with one stem lie in different shards
    study.rows = study.rows[:4]
    for name, frame in {"0.bmp": 7, "2_mask.png": 8}.items():
        save(study.folder / "images/person0" / name, phantom(0, frame).frame)
        study.rows.append({"image": f"images/person0/{name}", "subject": "person0", "split": "train"})
    theirs = ["0_png.png", "0_bmp_seg.png", "MASK_1.png", "2_mask.png", "3.png.png", "9.png"]
    for frame, name in enumerate(theirs):
        save(study.root / "theirs/person0" / name, phantom(1, frame).mask)
    settings = {"select": ["theirs"], "methods": {"theirs": {"masks": str(study.root / "theirs")}}}
    small = study.run(stage="segment", **settings)
    monkeypatch.setattr(context, "SMALL_DATASET", 3)
    large = study.run(study.root / "large", stage="segment", **settings)
    assert masks_of(large) == masks_of(small)
    assert (large.views["faces"].scores("theirs")["area"] > 0).tolist() == [1, 1, 1, 0, 1, 1]
    keys = [[shard.scores["theirs"].key for shard in each.views["faces"].shards] for each in (small, large)]
    assert keys[0] == keys[1]
    assert not list((study.root / "large/store.zarr/derived").glob("listing-*"))
