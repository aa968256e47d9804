"""Where a server listens, and the rule that tokens never cross a network in the clear."""

import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from damtwin.twin.errors import Refused

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Door:
    """An address, with a certificate or with the public URL of the proxy in front of it."""

    host: str = LOOPBACK
    certificate: Path | None = None
    key: Path | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise Refused("--key needs --certificate.")
        if self.proxy is not None and not self.origin:
            raise Refused(
                f"--proxy takes the https:// address that users open, not {self.proxy!r}."
            )
        if not (self.is_loopback or self.is_secure):
            raise Refused(
                f"On {self.host!r}, tokens would cross the network unencrypted. Give "
                "--certificate, or declare a proxy that does TLS with --proxy https://NAME."
            )

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_secure(self) -> bool:
        """Whether users reach it over TLS."""
        return bool(self.certificate or self.proxy)

    @property
    def origin(self) -> str | None:
        """The proxy's origin, as a browser writes it."""
        try:
            parts = urlsplit((self.proxy or "").lower())
        except ValueError:
            return None
        is_sound = parts.scheme == "https" and parts.hostname
        return f"https://{parts.netloc.removesuffix(':443')}" if is_sound else None

    def address(self, port: int) -> str:
        """Return the URL of the server itself."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{port}"

    def tls(self) -> ssl.SSLContext | None:
        """Return the TLS settings, if there is a certificate."""
        if not self.certificate:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError:
            raise Refused(
                f"Cannot use {self.certificate}. It takes a PEM certificate, and its "
                "unencrypted private key in the same file or as --key."
            ) from None
        return context
