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

function paintCell(cell, id, { kind, text, shade }, x, y, width, height = STYLE.height) {
  const mark = STYLE.marks[kind];
  const hasBoth = Boolean(text && mark);
  const make = () => svg(cell.firstChild ? "text" : "rect", {});
  const [box, label, corner] = reuse(cell, hasBoth ? 3 : 2, make);
  const [faint, strong] = STYLE.fill;
  const isPatterned = kind === "padding" || kind === "overhang";
  setAttributes(cell, { class: `qv-cell ${kind}` });
  setAttributes(box, {
    ...{ x: x + 1, y: y + 1, width: width - GAP, height: height - GAP, rx: 4 },
    fill: isPatterned ? `url(#${id}-${kind})` : "none",
    "fill-opacity": isPatterned ? 1 : faint + (strong - faint) * shade,
  });
  setAttributes(label, { x: x + width / 2, y: y + height / 2 + (hasBoth ? 7 : 4) });
  setText(label, text || mark || "");
  if (!corner) return;
  setAttributes(corner, { x: x + 7, y: y + 10, class: "mark" });
  setText(corner, mark);
}

function makeSlice() {
  const picture = svg("svg", { role: "presentation" });
  picture.append(svg("g", { class: "qv-ruler", "aria-hidden": true }), svg("g", { role: "rowgroup" }));
  return picture;
}

// One grid on the page. After `update`, its cells are found by index, as in cells.get("1,2").
function createGrid(id, side, role) {
  const [name, runtime] = [html("div"), html("span")];
  const body = html("div", "qv-slices");
  const element = html("div", `qv-grid qv-${role}`, html("div", "qv-title", name, runtime), body);
  setAttributes(body, { role: "grid", "data-side": side, "data-role": role });
  if (role !== "divisors") body.tabIndex = 0;
  const drawn = { element, body, update };

  function update(grid, describe) {
    const [columns, rows = [null], slices = [null]] = [...grid.axes].reverse();
    const left = grid.axes.length > 1 ? RULER.left : 0;
    const top = grid.axes.length > 2 ? RULER.top : 0;
    const xOf = (c) => left + c * grid.cell_width;
    const yOf = (r) => RULER.top + r * STYLE.height;
    const width = xOf(columns.length) + 1;
    const indices = product(grid.axes);
    const cells = new Map();

    reuse(body, slices.length, makeSlice).forEach((picture, d) => {
      const viewBox = `0 ${-top} ${width} ${top + yOf(rows.length) + 1}`;
      setAttributes(picture, { viewBox, style: `width: calc(${width}px * var(--zoom))` });
      const ticks = [
        ...columns.map((column, c) => [column, xOf(c + 0.5), 10]),
        ...(left ? rows.map((row, r) => [row, left / 2, yOf(r + 0.5) + 3]) : []),
        ...(top ? [[`depth ${slices[d]}`, left + 22, -3]] : []),
      ];
      reuse(picture.firstChild, ticks.length, () => svg("text", {})).forEach((tick, i) => {
        setText(tick, ticks[i][0]);
        setAttributes(tick, { x: ticks[i][1], y: ticks[i][2] });
      });
      reuse(picture.lastChild, rows.length, () => svg("g", { role: "row" })).forEach((line, r) => {
        reuse(line, columns.length, () => svg("g", { role: "gridcell" })).forEach((cell, c) => {
          const position = cells.size;
          const [kind, text, shade] = [grid.kind, grid.text, grid.shade].map((all) => all[position]);
          cell.info = { index: indices[position], kind, text, shade, position };
          const at = String(cell.info.index);
          paintCell(cell, id, cell.info, xOf(c), yOf(r), grid.cell_width);
          setAttributes(cell, { "data-at": at, "aria-label": describe(cell.info) });
          cells.set(at, cell);
        });
      });
    });

    const [title, ...label] = grid.title.split(" · ");
    const natural = (width + 8) * slices.length - 8;
    setText(name, title);
    setText(runtime, label.join(" · "));
    setAttributes(body, { "aria-label": grid.title });
    setAttributes(element, {
      style: `flex: ${natural} 1 ${0.78 * natural}px; max-width: max(${natural}px * var(--zoom), 112px)`,
    });
    return Object.assign(drawn, { cells, natural, axes: grid.axes });
  }

  return drawn;
}

function drawLegend(id, legend) {
  const items = Object.entries(legend).map(([kind, words]) => {
    const swatch = svg("svg", { width: 20, height: 20, "aria-hidden": true });
    const cell = swatch.appendChild(svg("g", {}));
    paintCell(cell, id, { kind, text: kind === "dropped" ? "×" : "", shade: 0.5 }, 0, 0, 20, 20);
    return html("span", "", swatch, words);
  });
  return html("div", "qv-legend", ...items);
}
