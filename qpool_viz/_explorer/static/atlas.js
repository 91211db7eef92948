// The atlas: a panel for each kernel and padding, with a button for each size and stride.

import { asWidget } from "./channel.js";
import { html, redraw } from "./dom.js";

// Key: [the entry of a point that it changes, step].
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [2, -1], ArrowDown: [2, 1] };

export default asWidget((el, ask) => {
  el.classList.add("qv");
  const status = html("p", "qv-hint");
  const tiles = new Map();
  let chart;

  function describe(point) {
    const { verdicts, legend } = chart;
    const [size, kernel, stride, padding] = point;
    const meaning = legend[verdicts[point]][2];
    return `size ${size}, kernel ${kernel}, stride ${stride}, padding ${padding}: ${meaning}`;
  }

  function tile(tag, verdict) {
    const [mark, colour] = chart.legend[verdict];
    const node = html(tag, `qv-tile ${verdict}`, mark);
    node.style.setProperty("--hue", `var(--qv-${colour})`);
    return node;
  }

  function pointButton(point, isPanelStart) {
    const [size, kernel, stride, padding] = point;
    const node = tile("button", chart.verdicts[point]);
    node.title = describe(point);
    node.tabIndex = isPanelStart ? 0 : -1;
    node.setAttribute("aria-label", node.title);
    node.addEventListener("click", () => ask("choose", { size, kernel, stride, padding }));
    node.addEventListener("keydown", (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      const [entry, step] = STEPS[event.key];
      tiles.get(String(point.map((n, i) => n + step * (i === entry))))?.focus();
    });
    tiles.set(String(point), node);
    return node;
  }

  function drawChart({ axes, verdicts, legend }) {
    const [sizes, kernels, strides, paddings] = axes;
    const ruler = (number) => html("span", "qv-tick", number);
    const panel = (kernel, padding) => {
      const rows = strides.flatMap((stride, j) => [
        ruler(stride),
        ...sizes.map((size, i) => pointButton([size, kernel, stride, padding], i + j === 0)),
      ]);
      const body = html("div", "qv-tiles", ruler(""), ...sizes.map(ruler), ...rows);
      return html("div", "", html("div", "qv-hint", `kernel ${kernel}, padding ${padding}`), body);
    };
    const used = new Set(Object.values(verdicts));
    const key = Object.keys(legend)
      .filter((verdict) => used.has(verdict))
      .map((verdict) => html("span", "", tile("span", verdict), legend[verdict][2]));
    return [
      html("p", "qv-hint", "In each panel, the size runs across and the stride down. Click a point."),
      html("div", "qv-atlas", ...paddings.flatMap((p) => kernels.map((k) => panel(k, p)))),
      html("div", "qv-legend qv-hint", ...key),
      status,
    ];
  }

  function draw(answer) {
    chart = answer.chart;
    redraw(el, chart, drawChart);
    for (const [point, node] of tiles) node.setAttribute("aria-pressed", point === String(answer.point));
    status.replaceChildren(html("b", "", `Open below: ${describe(answer.point)}`));
  }

  return { draw };
});
