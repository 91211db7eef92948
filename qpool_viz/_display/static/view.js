// Shows a scene and follows the pointer and the keys. It looks things up and computes no pooling.

// Key: [axis counted from the last, step].
const MOVES = {
  ArrowLeft: [1, -1],
  ArrowRight: [1, 1],
  ArrowUp: [2, -1],
  ArrowDown: [2, 1],
  PageUp: [3, -1],
  PageDown: [3, 1],
};
const PLAY_MILLISECONDS = 650;
const WIDEST_ROW = 1000;

// `host` may have pin(index), move(corner) and edit(index, text).
function createView(root, host) {
  const id = `qv${Math.random().toString(36).slice(2)}`;
  const play = html("button", "qv-play", "▶ Play");
  const hint = "Point at any cell. Click pins it, arrow keys move";
  const help = html("span", "qv-hint", hint + (host.edit ? ", double-click edits an input." : "."));
  const overview = drawOverview(host.move);
  const [above, below] = [html("div", "qv-grids"), html("div", "qv-grids")];
  const [errors, working, footer] = ["errors", "working", "footer"].map((name) =>
    html("div", `qv-${name}`),
  );
  const stage = html("div", "qv-stage", above, overview.element);
  root.classList.add("qv");
  root.dataset.lmSuppressShortcuts = "true";
  errors.setAttribute("role", "alert");
  working.setAttribute("aria-live", "polite");
  root.append(patterns(id), html("div", "qv-bar", play, help), errors, stage, working, footer, below);

  let scene, timer;
  let panels = [];
  let pinned; // a target: side, role and index
  let hovered = null;
  let lit = [];

  function update(next) {
    const isNewPin = String(next.pinned) !== String(scene?.pinned);
    const hasNewSide = next.panels.length !== scene?.panels.length;
    scene = next;
    darken();
    panels = scene.panels.map(drawPanel);
    // The second side's fill is the one worth seeing first.
    if (hasNewSide) pinOutput(scene.pinned, 1);
    else if (isNewPin || !cellOf(pinned)) pinOutput(scene.pinned, pinned.side);
    arrange();
    const messages = new Set([scene.problem, ...scene.panels.map((panel) => panel.error)]);
    errors.replaceChildren(...[...messages].filter(Boolean).map((m) => html("p", "", m)));
    footer.replaceChildren(drawLegend(id, scene.legend), ...scene.notes.map((n) => html("p", "", n)));
    overview.update(scene);
    show();
  }

  function drawPanel(panel, side) {
    const describers = {
      input: ({ index, kind, text }) => [inputName(scene, index), text, scene.legend[kind]].filter(Boolean).join(", "),
      output: ({ position, kind }) =>
        panel.windows[position].title + (kind === "differs" ? ", differs" : ""),
      divisors: ({ index, text }) => `divisor ${text} at ${index.join(", ")}`,
    };
    const drawn = {};
    for (const [role, describe] of Object.entries(describers)) {
      if (!panel[role]) continue;
      const grid = panels[side]?.[role] ?? createGrid(id, side, role);
      drawn[role] = grid.update(panel[role], describe);
    }
    return drawn;
  }

  // Divisors go under the sum when the row would be too wide, so that the sum stays in sight.
  function arrange() {
    const all = (role) => panels.flatMap((panel) => panel[role] ?? []);
    const row = [all("input")[0], ...all("output"), ...all("divisors")];
    const width = row.reduce((sum, grid) => sum + grid.natural, scene.overview ? 150 : 0);
    const isWide = width > WIDEST_ROW && scene.extent.length > 1;
    root.style.setProperty("--zoom", Math.min(Math.max(1, (0.75 * WIDEST_ROW) / width), 1.25));
    const longest = Math.max(...scene.panels.map((panel) => labelOf(panel).length));
    root.style.setProperty("--name-lines", Math.min(Math.ceil(longest / 16), 3));
    const elements = (grids) => grids.map((grid) => grid.element);
    setChildren(above, elements([...all("input"), ...all("output"), ...(isWide ? [] : all("divisors"))]));
    setChildren(below, elements(isWide ? all("divisors") : []));
  }

  const cellOf = ({ side, role, index }) => panels[side]?.[role]?.cells.get(String(index));

  function targetOf(node) {
    const grid = node?.closest?.("[data-role]");
    if (!grid || !root.contains(grid)) return null;
    const role = grid.dataset.role === "input" ? "input" : "output";
    return { side: Number(grid.dataset.side), role, index: node.closest(".qv-cell")?.info.index };
  }

  function pinOutput(index, preferred) {
    const targets = [preferred, 0, 1].map((side) => ({ side, role: "output", index }));
    pinned = targets.find(cellOf) ?? targets[1];
  }

  function pin(target) {
    pinned = target;
    hovered = null;
    show();
    if (target.role === "input" || cellOf(target).info.kind === "dropped" || !host.pin) return;
    scene.pinned = target.index;
    host.pin(target.index);
  }

  function light(side, role, indices, className = "lit") {
    for (const index of indices) {
      const cell = cellOf({ side, role, index });
      cell?.classList.add(className);
      if (cell) lit.push(cell);
    }
  }

  function darken() {
    for (const cell of lit) cell.classList.remove("lit", "pinned");
    lit = [];
  }

  function show() {
    darken();
    const target = hovered && cellOf(hovered) ? hovered : pinned;
    const inputSide = panels[target.side]?.input ? target.side : panels.findIndex((p) => p.input);
    panels.forEach(({ input }, side) => {
      if (input) input.element.hidden = side !== inputSide;
    });
    light(pinned.side, pinned.role, [pinned.index], "pinned");
    if (!cellOf(target)) return working.replaceChildren();
    working.replaceChildren(...(target.role === "input" ? showInput : showOutput)(target));
  }

  const labelOf = (panel) => (panels.length > 1 || panel.label !== "ideal" ? panel.label : "");

  function showOutput({ side, index }) {
    const { taps, output } = scene.panels[side];
    const own = taps.map((byOutput, axis) => byOutput[output.axes[axis].indexOf(index[axis])]);
    if (taps.length) light(side, "input", product(own));
    let note = "";
    const cards = scene.panels.flatMap((panel, s) => {
      const cell = cellOf({ side: s, role: "output", index });
      if (!cell) return [];
      light(s, "output", [index]);
      light(s, "divisors", [index]);
      const window = panel.windows[cell.info.position];
      note ||= window.note;
      return [drawCard(labelOf(panel), window.title, window.lines)];
    });
    return note ? [...cards, html("p", "qv-cause", note)] : cards;
  }

  function showInput(target) {
    light(target.side, "input", [target.index]);
    return scene.panels.flatMap((panel, side) => {
      if (!panel.taps.length) return [];
      const fed = product(
        panel.taps.map((byOutput, axis) =>
          panel.output.axes[axis].filter((_, i) => byOutput[i].includes(target.index[axis])),
        ),
      ).filter((index) => cellOf({ side, role: "divisors", index }));
      light(side, "output", fed);
      light(side, "divisors", fed);
      const windows = fed.map((i) => panel.windows[panels[side].output.cells.get(String(i)).info.position]);
      return [inputCard(scene, labelOf(panel), cellOf({ ...target, side }).info, windows)];
    });
  }

  function step(grid, [fromLast, by]) {
    const isInGrid = pinned.role === grid.role && cellOf({ ...pinned, side: grid.side });
    const { axes } = panels[grid.side][grid.role];
    const index = isInGrid ? [...pinned.index] : axes.map((axis) => axis[0]);
    const axis = index.length - fromLast;
    if (axis < 0) return;
    if (isInGrid) index[axis] += by;
    const target = { ...grid, index };
    const size = scene.panels[grid.side].spatial[axis];
    if (cellOf(target)) pin(target);
    else if (grid.role === "output" && index[axis] >= 0 && index[axis] < size) host.pin?.(index);
  }

  function edit(target) {
    const cell = target?.role === "input" && cellOf(target);
    if (!host.edit || !cell || !["sample", "unread"].includes(cell.info.kind)) return;
    const [box, outer] = [cell, root].map((node) => node.getBoundingClientRect());
    const field = html("input", "qv-editor");
    field.value = cell.info.text;
    field.setAttribute("aria-label", `New value of ${inputName(scene, target.index)}`);
    const [left, top] = [box.left - outer.left - 8, box.top - outer.top];
    field.style.cssText = `left:${left}px;top:${top}px;width:${box.width + 16}px;height:${box.height}px`;
    field.addEventListener("keydown", (event) => {
      event.stopPropagation();
      if (event.key === "Escape") field.value = cell.info.text;
      if (event.key === "Enter" || event.key === "Escape") panels[target.side].input.body.focus();
    });
    field.addEventListener("blur", () => {
      if (field.value !== cell.info.text) host.edit(target.index, field.value);
      field.remove();
    });
    root.append(field);
    field.focus();
    field.select();
  }

  function setPlaying(isOn) {
    clearInterval(timer);
    timer = isOn ? setInterval(advance, PLAY_MILLISECONDS) : null;
    play.textContent = isOn ? "❚❚ Pause" : "▶ Play";
    if (isOn) advance();
    else if (pinned.role === "output" && cellOf(pinned)) pin(pinned);
  }

  // Walks the outputs in view without the kernel, which hears only where the walk stops.
  function advance() {
    const side = panels[pinned.side]?.divisors ? pinned.side : 0;
    const walk = [...(panels[side].divisors?.cells.values() ?? [])].map((cell) => cell.info.index);
    if (!walk.length) return;
    const next = walk.findIndex((index) => String(index) === String(pinned.index)) + 1;
    pinned = { side, role: "output", index: walk[next % walk.length] };
    show();
  }

  play.addEventListener("click", () => setPlaying(!timer));
  root.addEventListener("pointermove", (event) => {
    const target = targetOf(event.target);
    // In the gap between two cells, the last one stays lit.
    if (target && !target.index) return;
    if ((target && cellOf(target)) === (hovered && cellOf(hovered))) return;
    hovered = target;
    show();
  });
  root.addEventListener("pointerleave", () => {
    hovered = null;
    show();
  });
  root.addEventListener("click", (event) => {
    const target = targetOf(event.target);
    if (!target?.index) return;
    pin(target);
    panels[target.side][target.role].body.focus({ preventScroll: true });
  });
  root.addEventListener("dblclick", (event) => edit(targetOf(event.target)));
  root.addEventListener("keydown", (event) => {
    const grid = targetOf(event.target);
    if (!grid || event.shiftKey || !(event.key in MOVES || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Enter") edit(pinned);
    else step(grid, MOVES[event.key]);
  });

  return { update, stop: () => clearInterval(timer) };
}
