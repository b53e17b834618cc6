"""The content encodings that the meter can read."""

import zlib
from collections.abc import Callable

_READABLE = ("identity", "gzip", "deflate", "zstd")


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """A function from each piece of a body to its plain bytes, which raises `ValueError` if it cannot read them."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return bytes
    import zstandard

    zlib_or_gzip = zlib.MAX_WBITS | 32
    decompress: Callable[[bytes], bytes]
    if encoding == "zstd":
        decompress = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    else:
        decompress = zlib.decompressobj(zlib_or_gzip).decompress

    def plain(piece: bytes) -> bytes:
        try:
            return decompress(piece)
        except (zlib.error, zstandard.ZstdError) as error:
            raise ValueError(f"cannot decompress {encoding}") from error

    return plain


def readable_only(accept_encoding: str) -> str:
    """An Accept-Encoding header, less what the meter could not read."""
    offers = [offer for offer in accept_encoding.split(",") if offer.partition(";")[0].strip().lower() in _READABLE]
    return ",".join(offers).strip() or "identity"
