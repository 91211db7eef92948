// The atlas: a panel for each kernel and padding, with a button for each size and stride.

import { html } from "./dom.js";
import { adoptControls } from "./notebook.js";

export { saveAsPictures } from "./notebook.js";

// Key: [the entry of a point that it changes, step].
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [2, -1], ArrowDown: [2, 1] };

export function render(model, el) {
  el.classList.add("qv");
  const status = html("p", "qv-hint");
  const tiles = new Map();

  function describe(point) {
    const { verdicts, legend } = model.get("chart");
    const [size, kernel, stride, padding] = point;
    const meaning = legend[verdicts[point]][2];
    return `size ${size}, kernel ${kernel}, stride ${stride}, padding ${padding}: ${meaning}`;
  }

  function tile(tag, verdict) {
    const [mark, colour] = model.get("chart").legend[verdict];
    const node = html(tag, `qv-tile ${verdict}`, mark);
    node.style.setProperty("--hue", `var(--qv-${colour})`);
    return node;
  }

  function button(point, isPanelStart) {
    const node = tile("button", model.get("chart").verdicts[point]);
    node.title = describe(point);
    node.tabIndex = isPanelStart ? 0 : -1;
    node.setAttribute("aria-label", node.title);
    node.addEventListener("click", () => model.send({ point }));
    node.addEventListener("keydown", (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      const [entry, step] = STEPS[event.key];
      tiles.get(String(point.map((n, i) => n + step * (i === entry))))?.focus();
    });
    tiles.set(String(point), node);
    return node;
  }

  function draw() {
    const { axes, verdicts, legend } = model.get("chart");
    const [sizes, kernels, strides, paddings] = axes;
    const ruler = (number) => html("span", "qv-tick", number);
    const panel = (kernel, padding) => {
      const rows = strides.flatMap((stride, j) => [
        ruler(stride),
        ...sizes.map((size, i) => button([size, kernel, stride, padding], i + j === 0)),
      ]);
      const body = html("div", "qv-tiles", ruler(""), ...sizes.map(ruler), ...rows);
      return html("div", "", html("div", "qv-hint", `kernel ${kernel}, padding ${padding}`), body);
    };
    const used = new Set(Object.values(verdicts));
    const key = Object.keys(legend)
      .filter((verdict) => used.has(verdict))
      .map((verdict) => html("span", "", tile("span", verdict), legend[verdict][2]));
    el.replaceChildren(
      html("p", "qv-hint", "In each panel, the size runs across and the stride down. Click a point."),
      html("div", "qv-atlas", ...paddings.flatMap((p) => kernels.map((k) => panel(k, p)))),
      html("div", "qv-legend qv-hint", ...key),
      status,
    );
    mark();
  }

  function mark() {
    const chosen = model.get("point");
    for (const [point, node] of tiles) node.setAttribute("aria-pressed", point === String(chosen));
    status.replaceChildren(html("b", "", `Open below: ${describe(chosen)}`));
  }

  model.on("change:chart", draw);
  model.on("change:point", mark);
  draw();
  const release = adoptControls(el);
  return () => {
    release();
    model.off("change:chart", draw).off("change:point", mark);
  };
}
