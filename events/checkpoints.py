"""Signed heads. Kept away from the database, they expose a cut tail or a recomputed chain."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import AwareDatetime

from damtwin.events.catalog.base import Value
from damtwin.events.chain import Head
from damtwin.events.errors import StoreError


class Checkpoint(Value):
    """The statement that the log had `hash` at `position`, signed with Ed25519. All in hex."""

    format: Literal[1] = 1
    position: int
    hash: str
    signed: AwareDatetime
    public_key: str
    signature: str = ""

    def message(self) -> bytes:
        """Return the bytes that are signed."""
        seconds = int(self.signed.timestamp())
        return f"damtwin checkpoint {self.format} {self.position} {self.hash} {seconds}".encode()

    def is_signed_by(self, public_key: str) -> bool:
        """Return whether the holder of `public_key` signed exactly this statement."""
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
            key.verify(bytes.fromhex(self.signature), self.message())
        except (InvalidSignature, ValueError):
            return False
        return True


def sign(head: Head, key: Ed25519PrivateKey, now: datetime) -> Checkpoint:
    """Return a signed checkpoint of `head`."""
    statement = Checkpoint(
        position=head.position,
        hash=head.hash.hex(),
        signed=now.replace(microsecond=0),
        public_key=key.public_key().public_bytes_raw().hex(),
    )
    return statement.model_copy(update={"signature": key.sign(statement.message()).hex()})


def new_key() -> bytes:
    """Return a new private key in PEM form."""
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_key(path: Path) -> Ed25519PrivateKey:
    """Return the private key in a PEM file."""
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (TypeError, ValueError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise StoreError(f"{path} is not an unencrypted Ed25519 private key in PEM form.")
    return key


def load(path: Path) -> list[Checkpoint]:
    """Return the checkpoints in a JSON Lines file."""
    try:
        lines = filter(bytes.strip, path.read_bytes().splitlines())
        return [Checkpoint.model_validate_json(line) for line in lines]
    except ValueError:
        raise StoreError(f"{path} is not a file of checkpoints in format 1.") from None
