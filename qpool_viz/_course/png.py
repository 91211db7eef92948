"""Write a PNG with the standard library, since the browser's Python has no Pillow."""

import base64
import struct
import zlib

import numpy as np

from qpool_viz.quant import Array


def png(rgba: Array) -> str:
    """Return the file in base64."""
    height, width, _ = rgba.shape
    # Filter type 1 stores each pixel minus the one to its left, so a photograph compresses well.
    steps = np.diff(rgba.astype(np.uint8), axis=1, prepend=np.uint8(0))
    rows = np.pad(steps.reshape(height, -1), [(0, 0), (1, 0)], constant_values=1)
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 6, 0, 0, 0)
    chunks = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()
