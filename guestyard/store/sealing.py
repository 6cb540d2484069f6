"""Encrypts what the blob store may keep too long. The key is in Redis only while it is needed."""

import hashlib

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# One key never seals two different texts, so the nonce need not change.
_NONCE = bytes(12)


def seal(text: bytes) -> tuple[str, bytes]:
    """A key and the sealed text. Both follow from the text, so a repeated request writes the same blob."""
    key = hashlib.blake2b(text, digest_size=32, person=b"guestyard seal").digest()
    return key.hex(), AESGCM(key).encrypt(_NONCE, text, None)


def unseal(key: str, sealed: bytes) -> bytes:
    return AESGCM(bytes.fromhex(key)).decrypt(_NONCE, sealed, None)
