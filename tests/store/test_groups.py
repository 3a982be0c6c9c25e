import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.store.groups import FORMAT, DamageError, Kind, Store
from thermoseg.store.out import claim, open_store
from thermoseg.store.tables import read_table, write_table

DTYPES = st.sampled_from(["?", "u1", "<u2", ">u2", "i8", "f2", "f4", "f8"])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0)))
def test_any_array_reads_back_here_and_in_xarray(tmp_path_factory, array):
    store = Store(str(tmp_path_factory.mktemp("store")))
    store.write("models/m", {"a": array})
    np.testing.assert_array_equal(store.read("models/m", "a"), array)
    np.testing.assert_array_equal(xr.open_zarr(store.url, group="models/m", consolidated=False)["a"], array)


def test_text_and_odd_tag_names_survive(tmp_path):
    store = Store(str(tmp_path))
    table = pd.DataFrame({"subject": ["007", "NA", "", "é" * 300], "tag_../x": list("abcd"), "n": range(4)})
    assert read_table(store, write_table(store, Kind.CATALOGUE, table)).equals(table)


def test_altered_attributes_are_damage(tmp_path):
    Store(str(tmp_path)).write("runs/1", attributes={"e1": 0.25})
    path = tmp_path / "runs/1/zarr.json"
    path.write_text(path.read_text().replace("0.25", "0.15"))
    with pytest.raises(DamageError, match=r"runs[/\\]1"):
        Store(str(tmp_path)).find("runs/1")


def test_every_group_of_a_run_opens_in_xarray(study):
    study.run(stage="report")
    root = study.out / "store.zarr"
    groups = [path.parent.relative_to(root).as_posix() for path in root.glob("*/*/zarr.json")]
    for group in groups:
        opened = xr.open_zarr(root, group=group, consolidated=False).load()
        assert set(opened) == set(opened.attrs.get("variables", ()))
    absent = {Kind.REMOVAL, Kind.LEDGER, Kind.ATTEMPT}  # after one run that finished
    assert {group.partition("/")[0] for group in groups} == set(Kind) - absent


@pytest.mark.parametrize(("shared", "mode"), [(False, 0o700), (True, 0o2770)])
@pytest.mark.posix
def test_out_and_store_are_private(tmp_path, shared, mode):
    with claim(tmp_path / "out", None, shared):
        assert [(tmp_path / name).stat().st_mode & 0o7777 for name in ("out", "out/store.zarr")] == [mode] * 2
        assert bool((tmp_path / "out/store.zarr/zarr.json").stat().st_mode & 0o020) == shared


@pytest.mark.parametrize("name", ["thesis.tex", "summary.json", "store.zarr/zarr.json", "store.zarr/data"])
def test_somebody_elses_folder_is_left_untouched(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"zarr_format": 3, "node_type": "group"}')
    before = sorted(tmp_path.rglob("*")), tmp_path.stat().st_mode
    with pytest.raises(UsageError, match="not empty"), claim(tmp_path, None, False):
        pass
    assert (sorted(tmp_path.rglob("*")), tmp_path.stat().st_mode) == before


def test_a_newer_format_is_refused(tmp_path):
    with claim(tmp_path, None, False):
        path = tmp_path / "store.zarr/zarr.json"
    newer = {"attributes": {"thermoseg_format": FORMAT + 1}}
    path.write_text(json.dumps(json.loads(path.read_text()) | newer))
    with pytest.raises(ThermosegError, match=f"format {FORMAT + 1}, newer"):
        open_store(tmp_path)
    with pytest.raises(ThermosegError, match=f"format {FORMAT + 1}, newer"), claim(tmp_path, None, False):
        pass
