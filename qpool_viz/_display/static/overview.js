// A thumbnail of a large input. Pressing or dragging on it moves the viewport.

function drawOverview(moveTo) {
  const canvas = html("canvas");
  const frame = html("div", "qv-frame");
  const map = html("div", "qv-map", canvas, frame);
  const element = html("div", "qv-overview", html("div", "qv-title", "Overview"), map);
  if (moveTo) map.title = "Click or drag to move the view";
  map.setAttribute("role", "img");
  map.setAttribute("aria-label", "Overview of the input. The view sliders move the viewport.");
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
    const [rows, columns] = scene.overview.size;
    const shrink = 132 / Math.max(rows, columns);
    map.style.width = `${Math.max(24, columns * shrink)}px`;
    map.style.height = `${Math.max(24, rows * shrink)}px`;
    if (previous?.pixels !== scene.overview.pixels) paint(scene.overview);
    const [down, across] = [[0, 0, 0, 0], ...scene.extent].slice(-2);
    const place = ([first, last, from, to]) =>
      [from - first, last - to].map((cells) => `${(100 * cells) / (last - first + 1)}%`);
    [frame.style.top, frame.style.bottom] = place(down);
    [frame.style.left, frame.style.right] = place(across);
  }

  function paint({ pixels, shape }) {
    [canvas.height, canvas.width] = shape;
    const image = new ImageData(canvas.width, canvas.height);
    const grey = atob(pixels);
    for (let i = 0; i < grey.length; i++) {
      image.data.fill(grey.charCodeAt(i), 4 * i, 4 * i + 3);
      image.data[4 * i + 3] = 255;
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  return { element, update };
}
