"""The three published sets of face weights: where they are, and fetching them into the user's cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from tensorvision.errors import UserError
from tensorvision.support.downloads import cache_dir, fetch
from tensorvision.support.files import file_digest

HOST = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "MTCNN_WEIGHTS_MIRROR"
CAFFE_FILES = {"PNet": "det1.caffemodel", "RNet": "det2.caffemodel", "ONet": "det3.caffemodel"}


@dataclass(frozen=True)
class PublishedWeights:
    """A folder in a repository at a pinned commit (MIT licence), and its files as `sha256sum` lists them."""

    repository: str
    commit: str
    folder: str
    listing: str

    @property
    def checksums(self) -> dict[str, str]:
        words = self.listing.split()
        return dict(zip(words[1::2], words[::2], strict=True))

    @property
    def url(self) -> str:
        host = os.environ.get(MIRROR_VARIABLE) or HOST
        return f"{host.rstrip('/')}/{self.repository}/{self.commit}/{self.folder}"


_PAPER_FILES = """
d6085e7f48ba7e6b6f1b58964595f6bce5b97bcc4866751f7b4bdc98f920c096 det1.caffemodel
39b20f7a57bb8176cc9466cea4dfd52da6a6f876de60c7ab222a309f2d0ca08c det2.caffemodel
9d6098829a4d6d318f37cec42142465637fafe4c673f2e93b69495bf7ca23d2d det3.caffemodel
"""
_2017_FILES = """
bba9bb3dfca88785c28384cb6dce3c1a082223cb1b30aaf0a1f2c77509f8a615 ONet_landmark/ONet-16.data-00000-of-00001
fd67bdc3fb33df79acd05a885270597fad438add57575bf15d4c6d55d76aa06f ONet_landmark/ONet-16.index
5fce40c9f481c7f1e3e7cd65d3bceec0028ad6a89247927313e30eab08d8e1b8 ONet_landmark/ONet-16.meta
52316ef4c78a912f8df2a6946a67fe1d3c56600544e17b75d937fc5826015b33 PNet_landmark/PNet-18.data-00000-of-00001
102f4ba127994fe8c570222a2c41d4c5e126639fb0635704c5488b28027b310d PNet_landmark/PNet-18.index
c2d5bd285bcd2d2e2ccea0e65c9ed4bd1c83575512d0265abcc0571749baac66 PNet_landmark/PNet-18.meta
7047e32ffaf223b6af2523865339b9a1695c5717c502c172b474e4da452b0d2b RNet_landmark/RNet-14.data-00000-of-00001
967851a3ecb559baa041fcbb8c477ec2eeeef0d7014cf96b2d428dc88b05f2cf RNet_landmark/RNet-14.index
d7aead00b204f57cf2ac4980b6f41da8515a48529a7ff8e60d2f3103f9c52a9b RNet_landmark/RNet-14.meta
"""
_2018_FILES = """
96a9c1a468214f795b6db87b0e00f76c5d8a48d4880739f42aa08871cdf01ccb ONet_landmark/ONet-16.data-00000-of-00001
089f3b5185ba711ca4fb1c504228d2dfdd4bfa64919965c4245700a3ae842c09 ONet_landmark/ONet-16.index
f071fbd98851cc9fe26da8e1bdf9a5106f3e6067c29646e6ce2f8dead765ea65 ONet_landmark/ONet-16.meta
b2a6de17f88d76f5fb831aa6692f2cb4d9828aecd2700cf29552779ef6e213ad PNet_landmark/PNet-18.data-00000-of-00001
59fb5490d677b88608c84c283ff72b71667b0cd7811748020d9b4e361127d546 PNet_landmark/PNet-18.index
d51ccdc9fcbfb2111b7701a9683d1f9d8ced97d7d508bbfeb1188af0ecaeba68 PNet_landmark/PNet-18.meta
af214b3c3e3c1741f6d3a6b525c0566bd3e5aa36017eed3d26affeefff43dafb RNet_landmark/RNet-14.data-00000-of-00001
df3fda6b4b7eb647ca59af0b13769649d1db54650dd2ec4b2396e19be2922ae4 RNet_landmark/RNet-14.index
95be4cca8ff83580bf299530839cbf3a1fe263a35ebad6b63cf2a32c4b4d7e30 RNet_landmark/RNet-14.meta
"""

PUBLISHED = {
    "paper": PublishedWeights(
        "kpzhang93/MTCNN_face_detection_alignment",
        "4617f55b08846aea1b2328e9c12e48df91b3d725",
        "code/codes/MTCNNv1/model",
        _PAPER_FILES,
    ),
    "2017": PublishedWeights(
        "AITTSMD/MTCNN-Tensorflow",
        "4437e8eb47db3b3886eeb7967f1520c0599dbc11",
        "data/MTCNN_model",
        _2017_FILES,
    ),
    "2018": PublishedWeights(
        "AITTSMD/MTCNN-Tensorflow",
        "3b3934d38f8d34287cc933a581537a1acfd0bb60",
        "data/MTCNN_model",
        _2018_FILES,
    ),
}


def published_folder(name: str) -> Path:
    """The cache folder of a published set, after downloading whatever is missing from it or damaged."""
    published = PUBLISHED[name]
    folder = cache_dir() / "mtcnn" / name
    wanted = {
        file: checksum
        for file, checksum in published.checksums.items()
        if not (folder / file).is_file() or file_digest(folder / file) != checksum
    }
    for file, checksum in list(wanted.items()):
        try:
            fetch(f"{published.url}/{file}", folder / file, checksum)
        except UserError as error:
            raise UserError(
                f"{error}. To do without the download, put {', '.join(wanted)} from "
                f"https://github.com/{published.repository}/tree/{published.commit}/{published.folder} "
                f"into {folder}, or give a folder that holds them as the weights"
            ) from error
        del wanted[file]
    return folder
