// A thumbnail of a large input, with its differences marked. Dragging on it moves the viewport.

import { html, setAttributes } from "./dom.js";

const LEVELS = [...Array(16).keys()];
const COLOURS = [...LEVELS.map((n) => [17 * n, 17 * n, 17 * n, 255]), ...LEVELS.map((n) => [210 + 3 * n, 70 + 4 * n, 2 * n, 255])];

export function createOverview(moveTo) {
  const canvas = html("canvas");
  const frame = html("div", "qv-frame");
  const map = html("div", "qv-map", canvas, frame);
  const element = html("div", "qv-overview", html("div", "qv-title", "Overview"), map);
  if (moveTo) map.title = "Click or drag to move the view";
  setAttributes(map, { role: "img", "aria-label": "Overview of the input. The view sliders move the viewport." });
  let scene;

  const steer = (event) => {
    if (!map.hasPointerCapture(event.pointerId)) return;
    const box = map.getBoundingClientRect();
    const along = [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
    const corner = scene.extent.map(([first, last, from, to], axis) => {
      const share = along[axis + 2 - scene.extent.length];
      if (share === undefined) return from;
      return Math.round(first + share * (last - first) - (to - from) / 2);
    });
    moveTo?.(corner);
  };
  map.addEventListener("pointerdown", (event) => {
    map.setPointerCapture(event.pointerId);
    steer(event);
  });
  map.addEventListener("pointermove", steer);

  function update(next) {
    scene = next;
    element.hidden = !scene.overview;
    if (!scene.overview) return;
    const { pixels, shape } = scene.overview;
    const [height, width] = shape.map((length) => Math.max(24, (132 * length) / Math.max(...shape)));
    const margins = scene.extent.map(([first, last, from, to]) => [from - first, last - to].map((n) => (100 * n) / (last - first + 1)));
    const [[top, bottom], [left, right]] = [[0, 0], ...margins].slice(-2);
    setAttributes(map, { style: `height:${height}px;width:${width}px` });
    setAttributes(frame, { style: `inset:${top}% ${right}% ${bottom}% ${left}%` });
    [canvas.height, canvas.width] = shape;
    const image = new ImageData(canvas.width, canvas.height);
    [...atob(pixels)].forEach((letter, i) => image.data.set(COLOURS[letter.charCodeAt(0)], 4 * i));
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  return { element, update };
}
