"""A limit on the samples that training holds at once, so that a mistyped size is refused before any work."""

from KittiBox.settings import sample_size
from tensorvision.errors import UserError
from tensorvision.hypes import Hypes

MOST_MEGAPIXELS = 200  # 2.4 GB in float32


def require_memory(hypes: Hypes, queued_samples: int) -> None:
    """Refuse hypes whose batch and queue hold more pixels than the limit."""
    width, height = sample_size(hypes)
    megapixels = (hypes["batch_size"] + queued_samples) * width * height / 1e6
    if megapixels > MOST_MEGAPIXELS:
        raise UserError(
            f"A batch and the {queued_samples} queued samples would hold {megapixels:,.0f} megapixels in memory, "
            f"and the limit is {MOST_MEGAPIXELS}. Lower batch_size or the pictures' size."
        )
