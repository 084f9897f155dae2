"""Checked downloads: a file gets its name only when it is whole."""

import logging
import os
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.support.files import PathLike


def cache_dir() -> Path:
    """Where downloaded weights are kept: `TV_DIR_CACHE`, or the system's cache folder for this user."""
    import platformdirs

    return Path(os.environ.get("TV_DIR_CACHE") or platformdirs.user_cache_dir("mtcnn-kittibox", False))


def fetch(url: str, path: PathLike, sha256: str | None = None) -> Path:
    """Download `url` to `path`, unless that file is there already (with this checksum, if one is given)."""
    import pooch
    import requests

    path = Path(path)
    # pooch would log the address, and a user's own link can hold a secret.
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, sha256 and f"sha256:{sha256}", path.name, path.parent, progressbar=True)
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise UserError(f"{path}: the download failed ({cause})") from error
    except ValueError as error:
        if "hash" not in str(error):
            raise UserError(f"{path}: cannot be downloaded: the link is not an http(s) address") from error
        raise UserError(
            f"{path}: the download has the wrong SHA-256; it was cut short, or the host sent an error page"
        ) from error
    return path
