// Draws one grid of a scene. Cells narrow as the page does, but their text never shrinks.

import { html, reuse, setAttributes, setHidden, setText } from "./dom.js";

// Every index into a list of per-axis coordinates, in row-major order.
export function product(axes) {
  return axes.reduce((all, axis) => all.flatMap((head) => axis.map((i) => [...head, i])), [[]]);
}

function paintCell(cell, { kind, text, fill }, marks) {
  const mark = marks[kind] ?? "";
  const style = `--fill:${fill}`;
  setAttributes(cell, { class: `qv-cell ${kind}${text && mark ? " marked" : ""}`, style, "data-mark": mark });
  setText(cell, text || mark);
  return cell;
}

const tick = () => setAttributes(html("div", "qv-tick"), { "aria-hidden": true });
const makeCell = (column) => (column ? setAttributes(html("div"), { role: "gridcell" }) : tick());
const makeRow = () => setAttributes(html("div", "qv-line"), { role: "row" });
const makeSlice = () => {
  const ruler = setAttributes(html("div", "qv-line qv-ruler"), { "aria-hidden": true });
  return html("div", "qv-slice", html("div", "qv-depth"), ruler, setAttributes(html("div"), { role: "rowgroup" }));
};

// One grid on the page. After `update`, its cells are found by index, as in cells.get("1,2").
export function createGrid(role) {
  const [name, runtime] = [html("div"), html("span")];
  const body = setAttributes(html("div", "qv-slices"), { role: "grid", "data-role": role });
  const element = html("div", `qv-grid qv-${role}`, html("div", "qv-title", name, runtime), body);
  body.tabIndex = role === "input" || role === "output" ? 0 : -1;
  const drawn = { element, body, update, reveal };

  function update(grid, side, marks, describe) {
    if (drawn.grid === grid) return drawn;
    const [columns, rows = [""], slices = [""]] = [...grid.axes].reverse();
    const indices = product(grid.axes);
    const cells = new Map();
    reuse(body, slices.length, makeSlice).forEach(({ children: [depth, ruler, lines] }, d) => {
      setHidden(depth, grid.axes.length < 3);
      setText(depth, `depth ${slices[d]}`);
      reuse(ruler, columns.length + 1, tick).forEach((node, c) => setText(node, columns[c - 1] ?? ""));
      reuse(lines, rows.length, makeRow).forEach((line, r) => {
        const [label, ...nodes] = reuse(line, columns.length + 1, makeCell);
        setText(label, rows[r]);
        for (const cell of nodes) {
          const position = cells.size;
          const [kind, text, fill] = [grid.kind[position], grid.text[position], grid.fill[position]];
          cell.info = { index: indices[position], kind, text, fill, position };
          const at = String(cell.info.index);
          setAttributes(paintCell(cell, cell.info, marks), { "data-at": at, "aria-label": describe(cell.info) });
          cells.set(at, cell);
        }
      });
    });
    setText(name, grid.title);
    setText(runtime, grid.runtime);
    setAttributes(body, { "data-side": side, "aria-label": `${grid.title} ${grid.runtime}`.trim() });
    const ruler = grid.axes.length > 1 ? Math.max(26, 4 + 7 * String(rows.at(-1)).length) : 0;
    const style = `--columns:${columns.length};--slices:${slices.length};--digits:${grid.digits};--ruler:${ruler}px`;
    setAttributes(element, { style });
    const natural = slices.length * (ruler + columns.length * Math.max(34, 12 + 7 * grid.digits));
    return Object.assign(drawn, { grid, cells, natural });
  }

  // Scrolls sideways to the lit cells, when the page is too narrow for the grid.
  function reveal() {
    if (body.scrollWidth <= body.clientWidth) return;
    const frame = body.getBoundingClientRect();
    const boxes = [...body.querySelectorAll(".lit")].map((cell) => cell.getBoundingClientRect());
    if (!boxes.length) return;
    const pastRight = Math.max(...boxes.map((box) => box.right)) - frame.right + 4;
    const pastLeft = Math.min(...boxes.map((box) => box.left)) - frame.left - 4;
    body.scrollLeft += Math.min(pastLeft, Math.max(0, pastRight));
  }

  return drawn;
}

export function drawLegend([legend, marks]) {
  return Object.entries(legend).map(([kind, words]) => {
    const swatch = paintCell(html("i"), { kind, text: "", fill: 0.4 }, marks);
    return html("span", "", setAttributes(swatch, { "aria-hidden": true }), words);
  });
}
