"""Opening an address with PyAV, with its TLS certificate checked against the authorities that Python trusts.

The FFmpeg in PyAV's wheel looks for them only where Fedora keeps them.
"""

import io
import warnings
from typing import Any

_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,crypto",  # A host's playlist reaches no file.
    "tls_verify": "1",
}
_DEMUXER_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "500000",  # Microseconds. The default would hold the first frame back for five seconds.
}
_LARGEST_PART = 1 << 28  # Bytes of an HLS playlist or segment.
_UNTRUSTED = (
    "its TLS certificate is not trusted: it has expired, is for another host, or has an unknown issuer. "
    "To trust an issuer, name its certificate's file in SSL_CERT_FILE"
)

Log = list[tuple[int, str, str]]


class StreamError(Exception):
    """Why an address cannot be read, in words that leave out the address."""


def open_address(av: Any, address: str, timeout: float, log: Log) -> Any:
    """The container at an address. `log` is where FFmpeg's complaints are being collected."""
    import ssl

    import certifi

    # Each option is for only some protocols.
    warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=__name__)
    options = _OPTIONS | {"ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
    try:
        return av.open(address, container_options=options | _DEMUXER_OPTIONS, timeout=timeout)
    except av.FFmpegError:
        if not _doubts_certificate(log):
            raise
        if not address.lower().startswith("http"):
            raise StreamError(_UNTRUSTED) from None

    # HLS does not hand `ca_file` on to its segments, so each is fetched with a connection of its own.
    def fetch(url: str, _flags: int, wanted: dict[str, str]) -> io.BytesIO:
        with av.logging.Capture() as complaints:
            try:
                return _fetch(av, url, wanted | options, timeout)
            except av.FFmpegError:
                if _doubts_certificate(complaints):
                    raise StreamError(_UNTRUSTED) from None
                raise

    return av.open(
        _after_redirects(address, options["ca_file"], timeout),
        format="hls",
        container_options={"http_persistent": "0", "protocol_whitelist": options["protocol_whitelist"]},
        timeout=timeout,
        io_open=fetch,
    )


def _doubts_certificate(log: Log) -> bool:
    return any(speaker == "tls" and "certificate" in text for _, speaker, text in log)


def _fetch(av: Any, url: str, options: dict[str, str], timeout: float) -> io.BytesIO:
    part = io.BytesIO()
    with av.open(url, format="data", container_options=options, timeout=timeout) as container:
        for packet in container.demux():
            if part.write(packet) and part.tell() > _LARGEST_PART:
                raise StreamError(f"has a segment of more than {_LARGEST_PART >> 20} MB")
    part.seek(0)
    return part


def _after_redirects(address: str, ca_file: str, timeout: float) -> str:
    """The names in a playlist are relative to where it really is, which FFmpeg learns only if it fetches it."""
    import requests

    try:
        with requests.get(address, stream=True, verify=ca_file, timeout=timeout) as answer:
            return answer.url if answer.history else address
    except requests.exceptions.SSLError:
        raise StreamError(_UNTRUSTED) from None
    except requests.RequestException as error:
        raise StreamError(f"its playlist cannot be fetched ({type(error).__name__})") from None
