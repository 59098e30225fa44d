"""Packs a folder the same way on any machine. Usage: python -m packaging_tools.archive FOLDER FILE"""

import gzip
import io
import sys
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Entry:
    content: bytes | None  # None for a folder.
    mode: int = 0o644
    owner: int = 0


def tar_of(entries: Mapping[str, Entry]) -> bytes:
    """In order, with no times, and with each parent folder."""
    parents = {str(parent) for name in entries for parent in Path(name).parents} - {"."}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, entry in sorted((dict.fromkeys(parents, Entry(None, 0o755)) | dict(entries)).items()):
            header = tarfile.TarInfo(name)
            header.mode, header.uid, header.gid = entry.mode, entry.owner, entry.owner
            header.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
            header.size = len(entry.content or b"")
            tar.addfile(header, io.BytesIO(entry.content or b""))
    return buffer.getvalue()


def main(folder: Path, file: Path) -> None:
    def entry(path: Path) -> Entry:
        return Entry(path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)

    entries = {str(path.relative_to(folder.parent)): entry(path) for path in folder.rglob("*") if path.is_file()}
    file.write_bytes(gzip.compress(tar_of(entries), mtime=0))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
