"""Set up the KITTI data. Follows ``download_data.py`` of MarvinTeichmann/KittiBox (MIT licence)."""

import sys
from pathlib import Path

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tensorvision.support import scripting


def main() -> None:
    parser = scripting.ArgumentParser(
        description="Unpack KITTI's left colour images and labels into <data>/KittiBox, and make the lists. "
        "KITTI mails a link to those who register at www.cvlibs.net/datasets/kitti."
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--kitti_url", metavar="URL", help="your link, which ends in data_object_image_2.zip")
    source.add_argument(
        "--archives", metavar="DIR", help="the folder of the two zip files (default: the data folder)"
    )
    parser.add_argument(
        "--data", metavar="DIR", help="the data folder (default: TV_DIR_DATA, or KittiBox/DATA)"
    )
    parser.add_argument(
        "--lists",
        metavar="DIR",
        help="a folder with train.txt and val.txt of bare ids, such as the papers' ImageSets "
        "(default: the original's split, whose validation frames share their drives with its training frames)",
    )
    arguments = parser.parse_args()
    from KittiBox.kitti_archives import set_up_kitti

    set_up_kitti(arguments.data, arguments.kitti_url, arguments.archives, arguments.lists)


if __name__ == "__main__":
    scripting.run(main)
