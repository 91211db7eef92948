// Draws one grid of a scene.

const GAP = 2;
const RULER = { left: 26, top: 15 };

// Every index into a list of per-axis coordinates, in row-major order.
function product(axes) {
  return axes.reduce((all, axis) => all.flatMap((head) => axis.map((i) => [...head, i])), [[]]);
}

// The dots of padding and the stripes of overhang.
function patterns(id) {
  const tile = (kind, shape, attributes) => {
    const size = { width: 6, height: 6, patternUnits: "userSpaceOnUse" };
    const pattern = svg("pattern", { id: `${id}-${kind}`, class: kind, ...size, ...attributes });
    pattern.append(svg("rect", { width: 6, height: 6, class: "wash" }), shape);
    return pattern;
  };
  const holder = svg("svg", { class: "qv-patterns", "aria-hidden": true });
  holder.append(
    tile("padding", svg("circle", { cx: 3, cy: 3, r: 0.9 })),
    tile("overhang", svg("rect", { width: 1.3, height: 6 }), { patternTransform: "rotate(45)" }),
  );
  return holder;
}

function drawCell(id, kind, text, shade, x, y, width, height = STYLE.height) {
  const cell = svg("g", { class: `qv-cell ${kind}` });
  const box = svg("rect", { x: x + 1, y: y + 1, width: width - GAP, height: height - GAP, rx: 4 });
  const [faint, strong] = STYLE.fill;
  if (kind === "padding" || kind === "overhang") box.setAttribute("fill", `url(#${id}-${kind})`);
  else box.setAttribute("fill-opacity", faint + (strong - faint) * shade);
  cell.append(box);
  const mark = STYLE.marks[kind];
  const baseline = y + height / 2 + (text && mark ? 7 : 4);
  cell.append(svg("text", { x: x + width / 2, y: baseline }, text || mark || ""));
  if (text && mark) cell.append(svg("text", { x: x + 7, y: y + 10, class: "mark" }, mark));
  return cell;
}

// Returns the element, and its cells by index, as in cells.get("1,2").
function drawGrid(id, grid, role, describe) {
  const cells = new Map();
  const indices = product(grid.axes);
  const [columns, rows = [null], slices = [null]] = [...grid.axes].reverse();
  const left = rows[0] === null ? 0 : RULER.left;
  const width = left + columns.length * grid.cell_width + 1;
  const height = RULER.top + rows.length * STYLE.height + 1;
  const body = html("div", "qv-slices");
  let position = 0;
  for (const depth of slices) {
    const top = depth === null ? 0 : 14;
    const picture = svg("svg", { viewBox: `0 ${-top} ${width} ${height + top}`, role: "rowgroup" });
    picture.style.setProperty("--width", `${width}px`);
    const rulers = svg("g", { class: "qv-ruler", "aria-hidden": true });
    if (top) rulers.append(svg("text", { x: left + 2, y: -3, class: "depth" }, `depth ${depth}`));
    columns.forEach((column, c) =>
      rulers.append(svg("text", { x: left + (c + 0.5) * grid.cell_width, y: 10 }, column)),
    );
    picture.append(rulers);
    rows.forEach((row, r) => {
      const y = RULER.top + r * STYLE.height;
      const line = svg("g", { role: "row" });
      if (left) rulers.append(svg("text", { x: left / 2, y: y + STYLE.height / 2 + 3 }, row));
      columns.forEach((_, c) => {
        const [kind, text, index] = [grid.kind[position], grid.text[position], indices[position]];
        const x = left + c * grid.cell_width;
        const cell = drawCell(id, kind, text, grid.shade[position], x, y, grid.cell_width);
        cell.setAttribute("role", "gridcell");
        cell.setAttribute("data-at", index);
        cell.setAttribute("aria-label", describe({ index, kind, text, position }));
        cell.info = { index, kind, text, position: position++ };
        cells.set(String(index), cell);
        line.append(cell);
      });
      picture.append(line);
    });
    body.append(picture);
  }
  body.setAttribute("role", "grid");
  body.setAttribute("aria-label", grid.title);
  const [name, ...runtime] = grid.title.split(" · ");
  const title = html("div", "qv-title", name, html("span", "", runtime.join(" · ")));
  const element = html("div", `qv-grid qv-${role}`, title, body);
  const natural = width * slices.length + 8 * (slices.length - 1);
  element.style.setProperty("--natural", `${natural}px`);
  return { element, body, cells, natural, axes: grid.axes };
}

function drawLegend(id, legend) {
  const items = Object.entries(legend).map(([kind, words]) => {
    const swatch = svg("svg", { width: 20, height: 20, "aria-hidden": true });
    swatch.append(drawCell(id, kind, kind === "dropped" ? "×" : "", 0.5, 0, 0, 20, 20));
    return html("span", "", swatch, words);
  });
  return html("div", "qv-legend", ...items);
}
