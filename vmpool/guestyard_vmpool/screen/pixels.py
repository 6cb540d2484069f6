"""From a server's rectangles to pictures. All of it blocks, so it belongs in a thread."""

import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from guestyard_vmpool.screen.reader import ScreenError

BYTES_PER_PIXEL = 4

Size = tuple[int, int]
Point = tuple[int, int]


@dataclass(frozen=True)
class Patch:
    corner: Point
    size: Size
    data: bytes
    compressed: bool


class Canvas:
    """Collects patches until every pixel has been painted."""

    def __init__(self, size: Size) -> None:
        self.picture = Image.new("RGB", size)
        self._missing = Image.new("1", size, 1)

    def paint(self, corner: Point, part: Image.Image) -> None:
        self.picture.paste(part, corner)
        self._missing.paste(0, (*corner, corner[0] + part.width, corner[1] + part.height))

    def is_whole(self) -> bool:
        return self._missing.getbbox() is None


class Decoder:
    """Must see every patch of a session in order, because they share one zlib stream."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj()
        self._canvas: Canvas | None = None

    def add(self, patches: Sequence[Patch], screen: Size, *, afresh: bool) -> Image.Image | None:
        """The screen, once all of it has come."""
        if afresh or self._canvas is None or self._canvas.picture.size != screen:
            self._canvas = Canvas(screen)
        for patch in patches:
            self._canvas.paint(patch.corner, self._decode(patch))
        if not self._canvas.is_whole():
            return None
        picture, self._canvas = self._canvas.picture, None
        return picture

    def _decode(self, patch: Patch) -> Image.Image:
        expected = patch.size[0] * patch.size[1] * BYTES_PER_PIXEL
        try:
            data = self._inflater.decompress(patch.data, expected + 1) if patch.compressed else patch.data
        except zlib.error:
            data = None
        if data is None or len(data) != expected or self._inflater.eof:
            raise ScreenError("The VNC server sent a broken picture.")
        return Image.frombytes("RGB", patch.size, data, "raw", "BGRX")


def fitted(size: Size, box: Size) -> Size:
    """The size, shrunk if need be to fit the box."""
    scale = min(box[0] / size[0], box[1] / size[1], 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def rescaled(point: Point, old: Size, new: Size) -> Point:
    """The pixel of `new` under the middle of a pixel of `old`."""
    return int((point[0] + 0.5) * new[0] / old[0]), int((point[1] + 0.5) * new[1] / old[1])


def to_png(picture: Image.Image, size: Size) -> bytes:
    buffer = io.BytesIO()
    picture.resize(size, Image.Resampling.LANCZOS).save(buffer, "PNG")
    return buffer.getvalue()
