// A thumbnail of a large input, with its differences marked. Dragging on it moves the viewport.

import { html, setAttributes } from "./dom.js";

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
    const previous = scene?.overview;
    scene = next;
    element.hidden = !scene.overview;
    if (!scene.overview) return;
    const { size, frame: sides, pixels } = scene.overview;
    setAttributes(map, { style: `height:${size[0]}px;width:${size[1]}px` });
    setAttributes(frame, { style: `inset:${sides.map((share) => `${100 * share}%`).join(" ")}` });
    if (previous?.pixels !== pixels || String(previous.shape) !== String(scene.overview.shape)) paint(scene.overview);
  }

  function paint({ pixels, shape, colours }) {
    [canvas.height, canvas.width] = shape;
    const image = new ImageData(canvas.width, canvas.height);
    const levels = atob(pixels);
    for (let i = 0; i < levels.length; i++) image.data.set([...colours[levels.charCodeAt(i)], 255], 4 * i);
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  return { element, update };
}
