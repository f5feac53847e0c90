"""Zips that depend on nothing but their files' names, contents and order."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from tempfile import TemporaryFile

_UNIX = 3


@dataclass(frozen=True, eq=False)
class Archive:
    """It grows by layers, so that bundles compress their common files once, and share their memory."""

    chunks: tuple[bytes, ...] = ()
    """The files of each layer, then the directory."""
    sizes: dict[str, int] = field(default_factory=dict)
    """Of each file, unzipped."""

    def extended(self, files: Mapping[str, bytes], executables: Collection[str] = ()) -> Archive:
        """A copy with these files too. They replace any with the same names."""
        if not files:
            return self
        if not self.sizes.keys().isdisjoint(files):
            with zipfile.ZipFile(io.BytesIO(b"".join(self.chunks))) as old:
                kept = {name: old.read(name) for name in self.sizes}
                executables = {*executables, *(n for n in kept if old.getinfo(n).external_attr >> 16 & 0o100)}
            return Archive().extended({**kept, **files}, executables)
        *layers, directory = self.chunks or [b""]
        with TemporaryFile() as file:
            # Appending reads only the directory, so a hole stands in for megabytes of libraries.
            start = file.seek(sum(map(len, layers)))
            file.write(directory)
            with zipfile.ZipFile(file, "a") as archive:
                for name in sorted(files):
                    entry = zipfile.ZipInfo(name)
                    entry.create_system = _UNIX
                    entry.external_attr = (0o100755 if name in executables else 0o100644) << 16
                    # The best level is too slow for megabytes of libraries.
                    level = 9 if name.startswith("flowless") else None
                    archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED, level)
                end = file.tell()
            file.seek(start)
            chunks = (*layers, file.read(end - start), file.read())
        sizes = self.sizes | {name: len(content) for name, content in files.items()}
        return Archive(chunks, sizes)
