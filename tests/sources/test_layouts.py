"""Datasets given from too high, and annotation tools' exports."""

import pytest

from tests.sources.test_listing import column, survey  # noqa: F401 (a fixture)
from thermoseg.errors import UsageError

# ruff: noqa: F811
PEOPLE = ["ada", "bob", "study"]


@pytest.mark.parametrize("top", ["study/", "downloads/study/"])
@pytest.mark.parametrize(
    ("frame", "mask"),
    [
        ("images/{}/1.png", "masks/{}/1.png"),
        ("{}/1.png", "masks/{}/1.png"),
        ("{}/monday/1.png", "{}/monday/1_mask.png"),
        ("{}/images/1.png", "{}/masks/1.png"),
        ("thermal/{}/1.png", "masks/{}/1.png"),
        ("train/{}/1.png", "train/masks/{}/1.png"),
    ],
)
def test_subjects_are_the_same_from_higher_up(survey, top, frame, mask):
    pairs = {top + frame.format(name): top + mask.format(name) for name in PEOPLE}
    listing = survey(" ".join([*pairs, *pairs.values()]))
    assert (column(listing, "mask"), listing.files["subject"].tolist()) == (pairs, PEOPLE)


def test_stray_pictures_beside_the_dataset_do_not_hide_its_subjects(survey):
    paths = [
        f"study/{role}/{name}/{n}.png" for role in ("images", "masks") for name in PEOPLE for n in range(4)
    ]
    listing = survey(" ".join([*paths, "figures/plot.png", "notes.txt"]))
    assert set(listing.files["subject"]) == {"", *PEOPLE}
    with pytest.raises(UsageError, match="give study as the dataset"):
        survey("study/manifest.csv")


@pytest.mark.parametrize(
    ("paths", "subjects"),
    [
        ("ada/1.png ada/2.png", ["ada", "ada"]),
        ("images/ada/monday/1.png images/ada/friday/1.png", ["ada", "ada"]),
        ("ada/x/1.png ada/y/1.png ada/masks/x/1.png bob/x/1.png", ["ada", "ada", "bob"]),
    ],
)
def test_one_persons_sessions_are_no_subjects(survey, paths, subjects):
    assert survey(paths).files["subject"].tolist() == subjects


@pytest.mark.parametrize("top", ["", "VOCdevkit/VOC2012/"])
@pytest.mark.parametrize("layout", [{}, {"masks": "SegmentationClass", "include": "JPEGImages"}])
def test_a_voc_export(survey, top, layout):
    folders = ("JPEGImages", "SegmentationClass", "SegmentationObject")
    paths = [f"{top}{folder}/f{n}.png" for folder in folders for n in range(3)]
    texts = {
        f"{top}labelmap.txt": "face:250,50,83::",
        f"{top}ImageSets/Segmentation/default.txt": "f0\nf1\nf2",
    }
    listing = survey(" ".join(paths), texts, **layout)
    assert column(listing, "mask") == dict(zip(paths[:3], paths[3:6], strict=True))
    assert (set(listing.files["subject"]), set(listing.files["split"])) == ({""}, {""})
    lists = {
        f"{top}ImageSets/Segmentation/{name}.txt": text for name, text in (("train", "f1"), ("val", "f0\nf2"))
    }
    assert survey("", lists, **layout).files["split"].tolist() == ["test", "train", "test"]
