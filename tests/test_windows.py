"""What Windows does differently. Most of it can be tried anywhere, by doing as Windows' manuals say."""

import io
import os
import sys
import time
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from tests.study import command, figures, phantom, save
from thermoseg import disk
from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.files import load_job
from thermoseg.sources.filesystems.location import Location
from thermoseg.store.links import StoreLink
from thermoseg.store.objects import Objects
from thermoseg.store.out import claim, replacing, store_url


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("ada/12:30:01.png", "ada/12_30_01.png"),
        ("C:/who?/a\\b.png", "C_/who_/a_b.png"),
        ("jr./ada /1.png", "jr_/ada_/1.png"),
        ("aux/Nul.png", "_aux/_Nul.png"),
        ("conrad/com10/auxin.png", "conrad/com10/auxin.png"),
    ],
)
def test_names_that_windows_forbids_get_underscores_there_alone(monkeypatch, name, allowed):
    monkeypatch.setattr(disk, "IS_WINDOWS", False)
    assert disk.allowed_name(name) == name
    monkeypatch.setattr(disk, "IS_WINDOWS", True)
    assert disk.allowed_name(name) == allowed


@pytest.mark.parametrize("name", ["12:30", "aux"])
def test_no_dataset_or_method_may_have_a_name_that_windows_forbids(monkeypatch, name):
    monkeypatch.setattr(disk, "IS_WINDOWS", True)
    monkeypatch.setattr(disk, "LONGEST_PLAIN_PATH", 10_000)
    dataset, method = {"path": "faces"}, {"base": "cho"}
    for job in ({"datasets": {name: dataset}}, {"datasets": {"faces": dataset}, "methods": {name: method}}):
        with pytest.raises(UsageError, match="cannot name a folder"):
            load_job(job)


def test_nested_folders_are_listed_on_a_disk_without_inodes(tmp_path, monkeypatch):
    save(tmp_path / "ada/monday/1.png", phantom(0, 0).frame)
    stat = os.stat

    def without_inode(*arguments, **options):
        status = stat(*arguments, **options)
        times = {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": status.st_ctime_ns}
        return os.stat_result((status.st_mode, 0, *status[2:]), times)

    monkeypatch.setattr(os, "stat", without_inode)
    assert list(Location(str(tmp_path)).entries()) == ["ada/monday/1.png"]


def test_a_file_in_use_is_waited_for_and_then_named(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "IS_WINDOWS", True)
    monkeypatch.setattr(disk, "LONGEST_PLAIN_PATH", 10_000)
    monkeypatch.setattr(disk, "SECONDS_TO_WAIT", (0, 0))
    replace, refusals = Path.replace, [2]

    def replace_once_closed(source, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_once_closed)
    Objects(str(tmp_path)).put("faces.csv", b"first")
    refusals[0] = 3
    with (
        pytest.raises(ThermosegError, match=r"faces\.csv: Access is denied"),
        replacing(tmp_path / "faces.csv") as file,
    ):
        file.write(b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_a_file_that_is_rewritten_with_its_old_size_and_time_gets_a_new_stamp(tmp_path):
    stamps = []
    for content in (b"first", b"other"):
        (tmp_path / "1.png").write_bytes(content)
        os.utime(tmp_path / "1.png", (1e9, 1e9))
        stamps += [Location(str(tmp_path)).entries() for _ in range(2)]
        time.sleep(0.05)  # longer than a tick of the disk's clock
    assert stamps[0] == stamps[1] != stamps[2] == stamps[3]


def test_a_windows_path_in_double_quotes_gets_advice(tmp_path):
    (tmp_path / "job.toml").write_text(r'datasets.faces.path = "C:\Users\ada"')
    with pytest.raises(UsageError, match="in single quotes"):
        load_job(tmp_path / "job.toml")


def test_a_store_with_a_foreign_name_is_found_again(tmp_path):
    with claim(tmp_path / "out", str(tmp_path / "größe 漢"), shared=False):
        assert store_url(tmp_path / "out") == str(tmp_path / "größe 漢")


def test_long_foreign_and_forbidden_names_pass_through_a_console_that_is_not_utf8(tmp_path):
    deep = "/".join(["a long name for a sitting " * 3 + "x"] * 4)
    save(Path(disk.long_path(tmp_path / "漢字" / "zoë" / deep / "1.png")), phantom(0, 0).frame)
    picture = io.BytesIO()
    Image.fromarray(phantom(1, 0).frame).save(picture, "PNG")
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("12:30.png", picture.getvalue())
    (tmp_path / "talkative.py").write_text(
        "def segment(frame):\n    print('\\u6f22')\n    return frame > 128\n"
    )
    job = f"""out = '{tmp_path / "out"}'
        select = ['mine']
        cluster.workers = 1
        datasets.'漢字'.path = '{tmp_path / "漢字"}'
        datasets.more.path = 'more.zip'
        methods.mine.function = '{tmp_path / "talkative.py"}:segment'"""
    (tmp_path / "job.toml").write_text(job, "utf-8")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp437"}, "encoding": "cp437"}

    done = command("run", "job.toml", **options)
    assert done.returncode == 0, done.stderr
    assert "\\u6f22\\u5b57" in done.stdout
    done = command("export", "out", "--method", "mine", "--to", "masks", **options)
    assert done.returncode == 0, done.stderr
    clock_time = "12_30" if sys.platform == "win32" else "12:30"
    assert set(Location(str(tmp_path / "masks")).entries()) == {
        f"漢字/zoë/{deep}/1.png",
        f"more/{clock_time}.png",
    }


@pytest.mark.windows
def test_drives_shares_and_file_urls():
    assert Location("file:///C:/my%20faces").url == r"C:\my faces"
    assert Location(r"\\server\share\faces.zip").name == "faces"
    assert disk.long_path("//server/share/" + "x" * 250) == "\\\\?\\UNC\\server\\share\\" + "x" * 250
    assert StoreLink(r"C:\out", r"D:\store").out_beside(r"D:\moved") == r"C:\out"
    with pytest.raises(UsageError, match="in single quotes"):
        load_job({"datasets": {"faces": {"path": "D:\thermal"}}})


@pytest.mark.windows
def test_no_group_of_ordinary_users_can_read_a_new_out(tmp_path):
    import win32security as security

    (tmp_path / "out").mkdir()
    with claim(tmp_path / "out", None, shared=False):
        kind = security.DACL_SECURITY_INFORMATION
        rules = security.GetNamedSecurityInfo(str(tmp_path / "out"), security.SE_FILE_OBJECT, kind)
    access = rules.GetSecurityDescriptorDacl()
    accounts = {security.ConvertSidToStringSid(access.GetAce(n)[2]) for n in range(access.GetAceCount())}
    everyone, signed_in, users = "S-1-1-0", "S-1-5-11", "S-1-5-32-545"
    assert accounts and not accounts & {everyone, signed_in, users}


def test_a_manifest_may_hold_this_systems_absolute_paths(study):
    for row in study.rows:
        row |= {column: str(study.folder / row[column]) for column in ("image", "mask")}
    assert figures(study.run(select=["cho"]), "cho")["computed"] == 12
