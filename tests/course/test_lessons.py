"""The pictures of qpool_viz.lessons, read back by other libraries."""

import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from qpool_viz.lessons import line_plot, photograph, side_by_side


def test_each_picture_holds_its_pixels_above_its_caption():
    images = {"a": photograph(), "<b>": 255 - photograph()}
    row = side_by_side(images)._repr_mimebundle_()[0]["text/html"]
    figures = re.findall('base64,(.*?)".*?>(.*?)</div>', row)
    assert [caption for _, caption in figures] == ["a", "&lt;b&gt;"]
    for (png, _), image in zip(figures, images.values(), strict=True):
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), image)


def test_a_line_passes_through_the_grid_lines_of_its_values():
    plot = line_plot([0, 1, 4], {"<b>": [-1, 0, 2]}, xlabel="x & y", ylabel="y")
    encoded = re.search('base64,(.*?)"', plot._repr_mimebundle_()[0]["text/html"])[1]
    svg = ElementTree.fromstring(base64.b64decode(encoded))
    labels = [text for text in svg if text.get("text-anchor") == "end"]
    heights = {label.text: float(label.get("y")) - 4 for label in labels}
    [line] = [path.get("d").split("M")[1] for path in svg if path.get("stroke-dasharray")]
    points = np.array(line.split(), float).reshape(3, 2)
    np.testing.assert_allclose(points[:, 1], [heights[value] for value in ("-1", "0", "2")])
    np.testing.assert_allclose(np.diff(points[:, 0]), [99, 297])
    assert {"<b>", "x & y"} <= {text.text for text in svg}
