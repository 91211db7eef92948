"""Write a PNG with the standard library, since the browser's Python has no Pillow."""

import base64
import struct
import zlib

import numpy as np

from qpool_viz.quant import Array


def png(rgba: Array) -> str:
    """Return the file in base64."""
    height, width, _ = rgba.shape
    # Each row starts with filter type 0.
    rows = np.pad(rgba.astype(np.uint8).reshape(height, -1), [(0, 0), (1, 0)])
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 6, 0, 0, 0)
    chunks = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()
