// Shows a scene and follows the pointer and the keys. It looks things up and computes no pooling.

import { button, html, redraw, setAttributes, setChildren, setHidden, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { createGrid, drawLegend, product } from "./grid.js";
import { createOverview } from "./overview.js";
import { drawWorking, inputCard, inputName } from "./working.js";

// Key: [axis counted from the last, step].
const MOVES = {
  ArrowLeft: [1, -1],
  ArrowRight: [1, 1],
  ArrowUp: [2, -1],
  ArrowDown: [2, 1],
  PageUp: [3, -1],
  PageDown: [3, 1],
};
const OUTPUT_ROLES = ["output", "divisors", "winners"];
const PLAY_MILLISECONDS = 650;
const WIDEST_ROW = 1000;

const paragraphs = (texts) => texts.map((text) => html("p", "", text));
const isSame = (a, b) => a?.side === b?.side && a?.role === b?.role && String(a?.index) === String(b?.index);

// Draws in `root`. A target is a cell: {side, role: "input" or "output", index}.
// `host` may have pin(target, follow), move(corner), edit(index, text) and jump(step).
export function createView(root, host = {}) {
  const play = button("▶ Play", () => setPlaying(!timer), "qv-play");
  const hint = "Point at any cell. Click pins it, arrow keys move";
  const help = html("span", "qv-hint", hint + (host.edit ? ", Enter or a double-click edits an input." : "."));
  const bar = html("div", "qv-bar", play, help);
  const count = html("b");
  const jumps = [button("‹ Previous", () => host.jump(-1)), button("Next ›", () => host.jump(1))];
  const verdict = html("div", "qv-verdict", ...jumps, count);
  const follow = button("Bring it into view", () => {
    (panels[pinned.side]?.output ?? input).body.focus({ preventScroll: true });
    pin(shown, true);
  });
  const clipped = html("p", "qv-clipped", html("span"), follow);
  const overview = createOverview(host.move);
  const input = createGrid("input");
  const [above, below] = [html("div", "qv-grids"), html("div", "qv-grids")];
  const [errors, working, legend, notes] = ["errors", "working", "legend", "notes"].map((name) =>
    html("div", `qv-${name}`),
  );
  const stage = html("div", "qv-stage", above, overview.element);
  root.classList.add("qv");
  root.dataset.lmSuppressShortcuts = "true";
  errors.setAttribute("role", "alert");
  working.setAttribute("aria-live", "polite");
  root.append(bar, errors, verdict, stage, working, clipped, html("div", "qv-footer", legend, notes), below);

  let scene, timer, pinned, shown;
  let panels = [];
  let hovered = null;
  let lit = [];

  // With `keepsPin`, the reader has pinned a cell that this scene does not know of yet.
  function update(next, keepsPin = false) {
    scene = next;
    darken();
    if (!keepsPin && !timer) pinned = scene.pin;
    panels = scene.panels.map(drawOutputs);
    redraw(errors, [...new Set([scene.problem, ...scene.panels.map((p) => p.error)])].filter(Boolean), paragraphs);
    redraw(legend, [scene.legend, scene.marks], drawLegend);
    redraw(notes, scene.notes, paragraphs);
    setHidden(verdict, !scene.verdict);
    setText(count, scene.verdict);
    for (const jump of jumps) setHidden(jump, !host.jump || !scene.differences);
    overview.update(scene);
    show();
    arrange();
    reveal();
  }

  function drawOutputs(panel, side) {
    const drawn = {};
    for (const role of OUTPUT_ROLES.filter((name) => panel[name])) {
      const describe = ({ index, kind, text, position }) =>
        role === "output"
          ? panel.windows[position].title + (kind === "differs" ? ", differs" : "")
          : `${kind} ${text} at ${index.join(", ")}`;
      drawn[role] = (panels[side]?.[role] ?? createGrid(role)).update(panel[role], side, scene.marks, describe);
    }
    return drawn;
  }

  // There is one input on the page, framed as this side frames it.
  function drawInput(side) {
    const framed = scene.panels[side]?.input ? side : scene.panels.findIndex((panel) => panel.input);
    const describe = ({ index, kind, text }) =>
      [inputName(scene, index), text, scene.legend[kind]].filter(Boolean).join(", ");
    input.update(scene.panels[framed].input, framed, scene.marks, describe);
  }

  // Divisors go under the sum when the row would be too wide, so that the sum stays in sight.
  function arrange() {
    const all = (role) => panels.flatMap((panel) => panel[role] ?? []);
    const [main, extra] = [[input, ...all("output")], [...all("divisors"), ...all("winners")]];
    const width = [...main, ...extra].reduce((sum, grid) => sum + grid.natural, scene.overview ? 150 : 0);
    const isWide = width > WIDEST_ROW && scene.extent.length > 1;
    const zoom = width < 0.62 * WIDEST_ROW ? 1.25 : 1;
    const nameLines = Math.min(Math.ceil(Math.max(...scene.panels.map((p) => p.label.length)) / 16), 3);
    setAttributes(root, { style: `--zoom:${zoom};--name-lines:${nameLines}` });
    setChildren(above, (isWide ? main : [...main, ...extra]).map((grid) => grid.element));
    setChildren(below, isWide ? extra.map((grid) => grid.element) : []);
  }

  const gridOf = ({ side, role }) => (role === "input" ? input : panels[side]?.[role]);
  const cellOf = (target) => target && gridOf(target)?.cells?.get(String(target.index));
  const windowOf = ({ side, index }) =>
    scene.panels[side]?.windows[cellOf({ side, role: "output", index })?.info.position];

  function targetOf(node) {
    const grid = node?.closest?.("[data-role]");
    if (!grid || !root.contains(grid)) return null;
    const role = grid.dataset.role === "input" ? "input" : "output";
    return { side: Number(grid.dataset.side), role, index: node.closest(".qv-cell")?.info.index };
  }

  function pin(target, follows = false) {
    pinned = target;
    hovered = null;
    if (cellOf(target)) show();
    reveal();
    host.pin?.(target, follows);
  }

  function reveal() {
    const grids = () => [input, ...panels.flatMap(Object.values)];
    requestAnimationFrame(() => setTimeout(() => hovered || grids().forEach((grid) => grid.reveal())));
  }

  function light(side, role, indices, className = "lit") {
    for (const index of indices) {
      const cell = cellOf({ side, role, index });
      cell?.classList.add(className);
      if (cell) lit.push(cell);
    }
  }

  function darken() {
    for (const cell of lit) cell.classList.remove("lit", "pinned", "winner");
    lit = [];
  }

  function show() {
    darken();
    drawInput((hovered ?? pinned).side);
    shown = [hovered, pinned, scene.pin].find(cellOf);
    drawInput((shown ?? pinned).side);
    light(pinned.side, pinned.role, [pinned.index], "pinned");
    redraw(working, !shown ? {} : shown.role === "input" ? showInput(shown) : showOutput(shown), drawWorking);
    const warning = (shown?.role === "output" && windowOf(shown).clipped) || "";
    setHidden(clipped, !warning);
    setText(clipped.firstChild, warning);
    setHidden(follow, !host.pin || shown === hovered || !scene.window_fits);
  }

  function showOutput({ side, index }) {
    const { taps, output } = scene.panels[side];
    const own = taps.map((byOutput, axis) => byOutput[output.axes[axis].indexOf(index[axis])]);
    if (taps.length) light(side, "input", product(own));
    light(side, "input", [windowOf({ side, index }).winner], "winner");
    let note = "";
    const cards = scene.panels.flatMap((panel, s) => {
      const window = windowOf({ side: s, index });
      if (!window) return [];
      for (const role of OUTPUT_ROLES) light(s, role, [index]);
      note ||= window.note;
      return [[panel.label, window.title, window.lines]];
    });
    return { cards, note };
  }

  function showInput(target) {
    light(target.side, "input", [target.index]);
    const cards = scene.panels.flatMap((panel, side) => {
      if (!panel.taps.length) return [];
      const fed = product(
        panel.taps.map((byOutput, axis) =>
          panel.output.axes[axis].filter((_, i) => byOutput[i].includes(target.index[axis])),
        ),
      ).filter((index) => cellOf({ side, role: "output", index }).info.kind !== "dropped");
      for (const role of OUTPUT_ROLES) light(side, role, fed);
      const { position, index } = cellOf(target).info;
      const { kind, text } = panel.input;
      const cell = { index, kind: kind[position], text: text[position], share: panel.shares[position] };
      return [inputCard(scene, panel.label, cell, fed)];
    });
    return { cards };
  }

  // The cell that the keys start from in a grid: the pin, or the nearest thing to it.
  function entryOf({ side, role }) {
    const samePlace = { side, role, index: pinned.index };
    if (pinned.role === role && (pinned.side === side || cellOf(samePlace))) return samePlace;
    const cells = [...gridOf({ side, role }).cells.values()];
    const usable = cells.filter((cell) => role === "output" || isEditable(cell));
    const cell = usable.find((each) => each.classList.contains("lit")) ?? usable[0] ?? cells[0];
    return { side, role, index: cell.info.index };
  }

  function step(grid, [fromLast, by]) {
    const target = entryOf(grid);
    const axis = target.index.length - fromLast;
    if (axis < 0) return;
    if (pinned.role !== grid.role) return pin(target);
    target.index = target.index.map((at, a) => at + by * (a === axis));
    const [first, last] = grid.role === "input" ? scene.extent[axis] : [0, scene.panels[grid.side].shape[axis] - 1];
    const isInView = Boolean(cellOf(target));
    if (!isInView && !(host.pin && first <= target.index[axis] && target.index[axis] <= last)) return;
    pin(target, !isInView || (grid.role === "output" && scene.window_fits && Boolean(windowOf(target).clipped)));
  }

  const isEditable = (cell) => Boolean(input.grid.exact[cell.info.position]);

  function edit(target) {
    const cell = target?.role === "input" && cellOf(target);
    if (!host.edit || !cell || !isEditable(cell)) return;
    openEditor(root, cell, {
      value: input.grid.exact[cell.info.position],
      label: `New value of ${inputName(scene, target.index)}`,
      onChange: (text) => host.edit(target.index, text),
    });
  }

  function setPlaying(isOn) {
    clearInterval(timer);
    timer = isOn ? setInterval(advance, PLAY_MILLISECONDS) : null;
    play.textContent = isOn ? "❚❚ Pause" : "▶ Play";
    if (isOn) advance();
    else if (cellOf(pinned)) pin(pinned);
  }

  // Walks the outputs in view without the kernel, which hears only where the walk stops.
  function advance() {
    const side = panels[pinned.side]?.output ? pinned.side : panels.findIndex((panel) => panel.output);
    const cells = [...(panels[side]?.output.cells.values() ?? [])];
    const walk = cells.filter((cell) => cell.info.kind !== "dropped").map((cell) => cell.info.index);
    if (!walk.length) return;
    const next = walk.findIndex((index) => String(index) === String(pinned.index)) + 1;
    pinned = { side, role: "output", index: walk[next % walk.length] };
    show();
    reveal();
  }

  function hover(target) {
    if (isSame(target, hovered)) return;
    hovered = target;
    show();
  }

  root.addEventListener("pointermove", (event) => {
    const target = targetOf(event.target);
    // In the gap between two cells, the last one stays lit.
    if (!target || target.index) hover(target);
  });
  root.addEventListener("pointerleave", () => hover(null));
  root.addEventListener("click", (event) => {
    const target = targetOf(event.target);
    if (!target?.index) return;
    pin(target);
    gridOf(target).body.focus({ preventScroll: true });
  });
  root.addEventListener("dblclick", (event) => edit(targetOf(event.target)));
  root.addEventListener("keydown", (event) => {
    const grid = targetOf(event.target);
    if (!grid || event.shiftKey || !(event.key in MOVES || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key !== "Enter") return step(grid, MOVES[event.key]);
    pin(entryOf(grid));
    edit(pinned);
  });

  return { update, bar, stop: () => clearInterval(timer) };
}
