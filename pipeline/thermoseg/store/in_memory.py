"""A store in memory that keeps no pixels. A dry run uses it, so that nothing is written to disk."""

from thermoseg.store.groups import STACKS, Kind, Store


class DryRunStore(Store):
    """A store that starts empty, counts the files and bytes written, and drops all frames and masks."""

    def __init__(self) -> None:
        super().__init__("")
        self.files: dict[str, bytes] = {}
        self.files_put = self.bytes_put = 0

    def get(self, path: str) -> memoryview | None:
        return memoryview(self.files[path]) if path in self.files else None

    def put(self, path: str, content: bytes) -> None:
        self.files_put += 1
        self.bytes_put += len(content)
        if not path.startswith(tuple(STACKS)):
            self.files[path] = content

    def delete(self, group: str) -> None:
        self.files = {
            path: content for path, content in self.files.items() if not path.startswith(f"{group}/")
        }

    def absorb(self, other: "DryRunStore") -> None:
        """Add the files and the counts of another `DryRunStore`, to which a task has written."""
        self.files |= other.files
        self.files_put += other.files_put
        self.bytes_put += other.bytes_put

    def groups(self, kind: Kind) -> list[str]:
        return []
