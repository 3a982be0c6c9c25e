"""Operations on local files and folders that Windows treats differently from Linux and macOS."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

IS_WINDOWS = sys.platform == "win32"
PRIVATE, GROUP = 0o700, 0o2770
LONGEST_PLAIN_PATH = 150  # Windows allows 260 characters, and the names inside a folder need their share
SECONDS_TO_WAIT = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.0)  # for another program to close a file

# From Microsoft's "Naming Files, Paths, and Namespaces".
_FORBIDDEN_CHARACTERS = re.compile(r'[<>:"\\|?*\x00-\x1f]|[. ](?=/|$)')
_DEVICES = r"CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³]"
_BEFORE_A_DEVICE_NAME = re.compile(rf"(?i)(?<![^/])(?=(?:{_DEVICES}) *(?:[./]|$))")


def long_path(path: str | os.PathLike[str]) -> str:
    """Return the path in a spelling that Windows accepts at any length, even with long paths switched off.

    A long path becomes absolute and gets Windows' prefix for long paths. A short path, and any path on
    another system, stays as it is.
    """
    if not IS_WINDOWS:
        return os.fspath(path)
    absolute = os.path.abspath(path)  # noqa: PTH100 (Path.absolute would keep "..", which the prefix forbids)
    if len(absolute) <= LONGEST_PLAIN_PATH or absolute.startswith("\\\\?\\"):
        return os.fspath(path)
    is_on_a_share = absolute.startswith("\\\\")
    return "\\\\?\\UNC" + absolute[1:] if is_on_a_share else "\\\\?\\" + absolute


def allowed_name(relative_path: str) -> str:
    """The path from an archive or a bucket, with underscores wherever Windows would refuse the name.

    On other systems the path is returned unchanged.
    """
    if not IS_WINDOWS:
        return relative_path
    return _BEFORE_A_DEVICE_NAME.sub("_", _FORBIDDEN_CHARACTERS.sub("_", relative_path))


def retry_while_in_use(action: Callable[[], T]) -> T:
    """Call `action` and return its result. On Windows, try again for a few seconds if access is refused.

    Windows refuses to replace or delete a file that a reader or a virus scanner has open.
    """
    for seconds in SECONDS_TO_WAIT if IS_WINDOWS else ():
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def change_time(path: str | Path, status: os.stat_result) -> int:
    """Return when a file's content or metadata last changed, in nanoseconds. `status` is the file's `stat`.

    That is `st_ctime`, except on Windows. There `st_ctime` is when the file was made, so the disk is asked.
    """
    if sys.platform == "win32":
        import ntsecuritycon
        import win32file

        with suppress(win32file.error, ValueError, OSError):  # a disk that keeps no such time
            # Asking for the attributes alone gets in no other program's way.
            access, how = ntsecuritycon.FILE_READ_ATTRIBUTES, win32file.OPEN_EXISTING
            with closing(win32file.CreateFile(long_path(path), access, 0, None, how, 0, None)) as file:
                changed = win32file.GetFileInformationByHandleEx(file, win32file.FileBasicInfo)["ChangeTime"]
                return int(changed.timestamp() * 1e9)
    return status.st_ctime_ns


def make_private_folder(folder: Path, shared: bool = False) -> None:
    """Make a folder, or take an empty one, that only this user can read, or also the group if `shared`.

    Windows has no such group, so a shared folder keeps the permissions of the folder above.
    """
    folder.mkdir(GROUP if shared else PRIVATE, parents=True, exist_ok=True)
    if sys.platform == "win32":
        if not shared:
            _admit_only_this_user(folder)
    else:
        with suppress(PermissionError):  # a volume that somebody else owns
            folder.chmod(GROUP if shared else PRIVATE)


if sys.platform == "win32":

    def _admit_only_this_user(folder: Path) -> None:
        """Give only this user, the system and administrators access, which `chmod` cannot do on Windows."""
        import win32api
        import win32security as security

        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        user = security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])
        # Each is allowed (A) full access (FA), which files (OI) and folders (CI) inherit.
        rules = "D:P" + "".join(f"(A;OICI;FA;;;{account})" for account in (user, "SY", "BA"))
        descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(rules, 1)
        not_inherited = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
        with suppress(security.error):  # a share that somebody else owns, or a FAT disk
            access = descriptor.GetSecurityDescriptorDacl()
            security.SetNamedSecurityInfo(
                long_path(folder), security.SE_FILE_OBJECT, not_inherited, None, None, access, None
            )
