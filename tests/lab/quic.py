# SPDX-License-Identifier: BSD-2-Clause
"""ClientHellos to order, and the QUIC Initial packets that carry them."""

import hmac
import struct
from collections.abc import Sequence

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

V1, V2, DRAFT_29 = 1, 0x6B3343CF, 0xFF00001D
SALTS = {
    V1: "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
    V2: "0dede3def700a6db819381be6e269dcbf9bd2ed9",
    DRAFT_29: "afbfec289993d24c9e9786f19c6111e04390a899",
}
PING, ACK = b"\x01", b"\x02\x05\x00\x01\x01\x00\x01"
FIRST_ID = b"first-id"
# The size of a key share of X25519, and of X25519MLKEM768.
CLASSIC, POST_QUANTUM = 32, 1216


def vector(length_bytes: int, data: bytes) -> bytes:
    return len(data).to_bytes(length_bytes, "big") + data


def codes(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"!{len(numbers)}H", *numbers)


def client_hello(name: str | None, key_bytes: int = POST_QUANTUM, alpn: bytes = b"h3") -> bytes:
    """The handshake message. Its name comes after the key, and GREASE's values around all."""
    group = 0x001D if key_bytes == CLASSIC else 0x11EC
    extensions = {
        0x1A1A: b"",
        51: vector(2, codes([group]) + vector(2, bytes(key_bytes))),
        43: vector(1, codes([0x2A2A, 0x0304])),
        13: vector(2, codes([0x0804, 0x0403])),
        10: vector(2, codes([group])),
        16: vector(2, vector(1, alpn)),
    }
    if name:
        extensions[0] = vector(2, b"\0" + vector(2, name.encode()))
    extensions[0x3A3A] = b"\0"
    body = b"\3\3" + bytes(32) + b"\0" + vector(2, codes([0x0A0A, 0x1302, 0x1301])) + b"\1\0"
    body += vector(2, b"".join(codes([kind]) + vector(2, d) for kind, d in extensions.items()))
    return b"\1" + vector(3, body)


def varint(number: int) -> bytes:
    return struct.pack("!H", 0x4000 | number)


def crypto_frames(message: bytes, size: int) -> list[bytes]:
    pieces = ((at, message[at : at + size]) for at in range(0, len(message), size))
    return [b"\6" + varint(at) + varint(len(piece)) + piece for at, piece in pieces]


def expand(secret: bytes, label: str, size: int) -> bytes:
    info = codes([size]) + vector(1, f"tls13 {label}".encode()) + b"\0"
    return hmac.digest(secret, info + b"\1", "sha256")[:size]


def initial(
    frames: bytes,
    number: int = 0,
    version: int = V1,
    key_id: bytes = FIRST_ID,
    *,
    to_id: bytes | None = None,
    token: bytes = b"",
    padded: int = 1163,
) -> bytes:
    """A client's packet. Its keys come from `key_id`, which is also its destination by default."""
    secret = hmac.digest(bytes.fromhex(SALTS[version]), key_id, "sha256")
    secret = expand(secret, "client in", 32)
    prefix = "quicv2" if version == V2 else "quic"
    key, iv, hp = (
        expand(secret, f"{prefix} {k}", n) for k, n in (("key", 16), ("iv", 12), ("hp", 16))
    )
    frames = frames.ljust(padded, b"\0")
    header = struct.pack("!BI", 0xD1 if version == V2 else 0xC1, version)
    header += vector(1, to_id or key_id) + b"\0" + varint(len(token)) + token
    header += varint(2 + len(frames) + 16) + codes([number])
    nonce = (int.from_bytes(iv, "big") ^ number).to_bytes(12, "big")
    sealed = AESGCM(key).encrypt(nonce, frames, header)
    mask = Cipher(algorithms.AES(hp), modes.ECB()).encryptor().update(sealed[2:18])
    masked_number = codes([number ^ int.from_bytes(mask[1:3], "big")])
    return bytes([header[0] ^ mask[0] & 15]) + header[1:-2] + masked_number + sealed


def initials(message: bytes, version: int = V1, key_id: bytes = FIRST_ID) -> list[bytes]:
    """As few datagrams as hold the message."""
    frames = crypto_frames(message, 1150)
    return [initial(frame, number, version, key_id) for number, frame in enumerate(frames)]
