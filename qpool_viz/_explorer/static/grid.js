// Draws one grid of a scene.

import { html, reuse, setAttributes, setText } from "./dom.js";

// Every index into a list of per-axis coordinates, in row-major order.
export function product(axes) {
  return axes.reduce((all, axis) => all.flatMap((head) => axis.map((i) => [...head, i])), [[]]);
}

const GUTTER = 10; // pixels at the left of each cell, for the ≠ mark
const tick = () => setAttributes(html("div", "qv-tick"), { "aria-hidden": true });
const makeCell = (column) => (column ? setAttributes(html("div"), { role: "gridcell" }) : tick());
const makeRow = () => setAttributes(html("div", "qv-line"), { role: "row" });
const makeSlice = () => {
  const ruler = setAttributes(html("div", "qv-line qv-ruler"), { "aria-hidden": true });
  return html("div", "qv-slice", html("div", "qv-depth"), ruler, setAttributes(html("div"), { role: "rowgroup" }));
};

// One grid on the page. After `update`, its cells are found by index, as in cells.get("1,2").
export function createGrid(role) {
  const [name, runtime] = [html("b"), html("span")];
  const body = setAttributes(html("div", "qv-slices"), { role: "grid", "data-role": role });
  const element = html("div", `qv-grid qv-${role}`, html("div", "qv-title", name, " ", runtime), body);
  body.tabIndex = 0;
  const drawn = { element, body, update, reveal };

  // `adorn` returns a cell's label, and may add classes.
  function update(grid, side, adorn) {
    if (drawn.grid === grid) return drawn;
    const [columns, rows = [""], slices = [""]] = [...grid.axes].reverse();
    const indices = product(grid.axes);
    const cells = new Map();
    const gutter = grid.kind.includes("differs") ? GUTTER : 0;
    let digits = 0;
    reuse(body, slices.length, makeSlice).forEach(({ children: [depth, ruler, lines] }, d) => {
      depth.hidden = grid.axes.length < 3;
      setText(depth, `depth ${slices[d]}`);
      reuse(ruler, columns.length + 1, tick).forEach((node, c) => setText(node, columns[c - 1] ?? ""));
      reuse(lines, rows.length, makeRow).forEach((line, r) => {
        const [number, ...nodes] = reuse(line, columns.length + 1, makeCell);
        setText(number, rows[r]);
        for (const cell of nodes) {
          const position = cells.size;
          const [kind, text, fill] = [grid.kind[position], grid.text[position], grid.fill[position]];
          const small = grid.small?.[position] ?? "";
          cell.info = { index: indices[position], kind, text, small, position };
          const at = String(cell.info.index);
          const { label, classes = [] } = adorn(cell.info);
          setAttributes(cell, { class: ["qv-cell", kind, ...classes].join(" "), style: `--fill:${fill}` });
          setAttributes(cell, { "data-at": at, "data-small": small, "aria-label": label });
          setText(cell, text);
          digits = Math.max(digits, text.length, small.length - (gutter ? 0 : 1));
          cells.set(at, cell);
        }
      });
    });
    setText(name, grid.title);
    setText(runtime, grid.runtime);
    setAttributes(body, { "data-side": side, "aria-label": `${grid.title} ${grid.runtime}`.trim() });
    const ruler = grid.axes.length > 1 ? Math.max(18, 6 + 6 * String(rows.at(-1)).length) : 0;
    setAttributes(element, { style: `--digits:${digits};--columns:${columns.length};--ruler:${ruler}px;--gutter:${gutter}px` });
    const measures = { slices: slices.length, rows: rows.length, columns: columns.length, digits, ruler, gutter };
    return Object.assign(drawn, { grid, cells, measures });
  }

  // Scrolls sideways to the lit cells, when the page is too narrow for the grid.
  function reveal() {
    const first = body.scrollWidth > body.clientWidth && body.querySelector(".lit");
    if (first) body.scrollLeft += first.getBoundingClientRect().left - body.getBoundingClientRect().left - body.clientWidth / 3;
  }

  return drawn;
}

export function drawLegend(legend) {
  return Object.entries(legend).map(([kind, words]) => {
    const swatch = setAttributes(html("i", `qv-cell qv-key ${kind}`), { "aria-hidden": true });
    return html("span", "", swatch, words);
  });
}
