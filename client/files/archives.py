"""gzip and zip files, watched as they unpack."""

import gzip
import io
import re
import zipfile
from typing import IO, Any

from unlearnd.client.files.limits import check_width, is_inflated
from unlearnd.client.files.options import FileError

_BLOCK = 1 << 16
_ROW_OR_STRING = re.compile(rb"[<:](?:row|si)[\s/>]")
_CELL = re.compile(rb"<c[\s/>]")
_MOST_TAGS = 1_000_000
_MOST_BYTES = 32 << 20


class _Counted(io.RawIOBase):
    """A pipe cannot tell how much was read from it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0

    def read(self, size: int = -1) -> bytes:
        self.count += len(data := self._file.read(size))
        return data


class Gzip(gzip.GzipFile):
    def __init__(self, file: IO[bytes]) -> None:
        self._packed = _Counted(file)
        super().__init__(fileobj=self._packed, mode="rb")

    def check_packing(self, unpacked: int, what: str) -> None:
        if is_inflated(unpacked, self._packed.count):
            raise FileError(
                f"{what} to over 200 times the file's size; if that is meant, unpack it first"
            )


class WorkbookArchive(zipfile.ZipFile):
    """Checks each part as it is opened, so those that are never read may be of any size."""

    def open(self, name: Any, *_: Any, **__: Any) -> Any:
        part = self.getinfo(name)
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile  # no workbook is packed otherwise, and those have no bound
        packed = part.compress_size
        held = "worksheets/" not in name  # rows are streamed, and the rest stays in memory
        if part.file_size > (1 << 20) + 400 * packed or (
            held and part.file_size > _MOST_BYTES + 100 * packed
        ):
            raise FileError("a part of it unpacks to over 100 times its size; save it as CSV")
        return io.BufferedReader(_Part(super().open(part)), _BLOCK)


class _Part(io.RawIOBase):
    """An XML parser holds all that lies between one row, or one shared string, and the next."""

    def __init__(self, xml: IO[bytes]) -> None:
        self._xml = xml
        self._cells = self._tags = self._bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._xml.read(min(len(buffer), _BLOCK))
        if _ROW_OR_STRING.search(block):
            self._cells = self._tags = self._bytes = 0
        else:
            self._cells += len(_CELL.findall(block))
            check_width(self._cells)
        self._tags += block.count(b"<")
        self._bytes += len(block)
        if self._tags > _MOST_TAGS or self._bytes > _MOST_BYTES:
            raise FileError(
                f"a row, a text or its formatting takes over 32 MB or {_MOST_TAGS:,} XML tags; "
                "save it as CSV"
            )
        buffer[: len(block)] = block
        return len(block)
