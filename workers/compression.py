"""Unpacks a request's body. aiohttp's own unpacking takes half a gzip stream for a whole one."""

import io
import zlib

from aiohttp import web

from unlearnd.workers.guards import Refusal, too_large

_MOST_STREAMS = 1000  # gzip files may be joined end to end
_PIECE = 64 << 10


def unpack(request: web.Request, body: bytes, limit: int) -> bytes:
    encoding = ",".join(request.headers.getall("Content-Encoding", ())).lower()
    if encoding in ("", "identity"):
        return body
    if encoding in ("gzip", "x-gzip"):
        window = 16 + zlib.MAX_WBITS
    elif encoding == "deflate":  # some clients leave out its zlib header
        window = zlib.MAX_WBITS if body and body[0] & 0xF == zlib.DEFLATED else -zlib.MAX_WBITS
    else:
        raise Refusal(415, "Content-Encoding must be gzip or deflate, or be left out")
    try:
        return _inflate(body, window, limit)
    except (zlib.error, EOFError):
        raise Refusal(
            400, f"the body is not whole {encoding} data, and none of it was applied; send it again"
        ) from None


def _inflate(body: bytes, window: int, limit: int) -> bytes:
    packed, unpacked = io.BytesIO(body), bytearray()
    for _ in range(_MOST_STREAMS):
        stream = zlib.decompressobj(window)
        while not stream.eof:
            if not (piece := packed.read(_PIECE)):
                raise EOFError
            unpacked += stream.decompress(piece, limit + 1 - len(unpacked))
            if len(unpacked) > limit:
                raise too_large(limit)
        if packed.seek(-len(stream.unused_data), io.SEEK_CUR) == len(body):
            return bytes(unpacked)
    raise Refusal(413, f"a body may join {_MOST_STREAMS:,} compressed streams; send it in parts")
