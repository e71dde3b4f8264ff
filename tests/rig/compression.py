"""Undoes the compression of a request's body, as strictly as ClickHouse does."""

import gzip
import struct
import zlib
from collections.abc import Mapping

import lz4.block
import zstandard
from clickhouse_cityhash.cityhash import CityHash128

from rig.errors import Refusal

_CHECKSUM_SIZE = 16
_HEADER = struct.Struct("<BII")
_NONE, _LZ4, _ZSTD = 0x02, 0x82, 0x90


def decode_body(body: bytes, params: Mapping[str, str], content_encoding: str | None) -> bytes:
    if content_encoding == "gzip":
        try:
            body = gzip.decompress(body)
        except (OSError, EOFError, zlib.error) as error:
            raise Refusal(354, f"inflate failed: {error}. (ZLIB_INFLATE_FAILED)") from error
    elif content_encoding:
        raise Refusal(48, f"Unknown compression method '{content_encoding}'. (NOT_IMPLEMENTED)")
    return _decode_blocks(body) if params.get("decompress") == "1" else body


def _decode_blocks(body: bytes) -> bytes:
    cut = Refusal(33, "Cannot read all data. (CANNOT_READ_ALL_DATA)")
    plain = []
    position = 0
    while position < len(body):
        start = position + _CHECKSUM_SIZE
        if start + _HEADER.size > len(body):
            raise cut
        method, size, plain_size = _HEADER.unpack_from(body, start)
        block = body[start : start + size]
        if len(block) < size:
            raise cut
        if struct.pack("<QQ", *divmod(CityHash128(block), 2**64)) != body[position:start]:
            raise Refusal(40, "Checksum doesn't match: corrupted data. (CHECKSUM_DOESNT_MATCH)")
        plain.append(_inflate(method, memoryview(block)[_HEADER.size :], plain_size))
        position = start + size
    return b"".join(plain)


def _inflate(method: int, payload: memoryview, size: int) -> bytes:
    plain: bytes
    try:
        if method == _NONE:
            plain = bytes(payload)
        elif method == _LZ4:
            plain = lz4.block.decompress(payload, uncompressed_size=size)
        elif method == _ZSTD:
            plain = zstandard.decompress(payload, max_output_size=size)
        else:
            raise Refusal(432, f"Unknown codec family code: {method}. (UNKNOWN_CODEC)")
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise Refusal(271, f"Cannot decompress: {error}. (CANNOT_DECOMPRESS)") from error
    if len(plain) != size:
        raise Refusal(271, "The block is not of its declared size. (CANNOT_DECOMPRESS)")
    return plain
