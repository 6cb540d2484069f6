"""Decodes an image file that a user or a guest has supplied."""

import io
from contextlib import suppress

from PIL import Image, ImageOps

from guestyard_worker.tools.screen import SCREENSHOT_BOX

MAX_IMAGE_BYTES = 20 * 2**20
MAX_IMAGE_PIXELS = 50_000_000


def decode_image(data: bytes) -> Image.Image | None:
    """Upright and on white. None if it is damaged, too large or no image. It blocks."""
    # Pillow's decoders raise many kinds of error on a damaged file.
    with (
        suppress(Exception),
        Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP", "BMP")) as image,
    ):
        image.draft("RGB", SCREENSHOT_BOX)
        if image.width * image.height <= MAX_IMAGE_PIXELS:
            upright = ImageOps.exif_transpose(image).convert("RGBA")
            return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    return None
