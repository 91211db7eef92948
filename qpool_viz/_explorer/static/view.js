// Shows a scene and follows the pointer and the keys. It looks things up and computes no pooling.

import { createBeam } from "./beam.js";
import { compareWith } from "./changes.js";
import { button, html, redraw, setAttributes, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { createGrid, drawLegend, product } from "./grid.js";
import { layOut } from "./layout.js";
import { createOverview } from "./overview.js";
import { drawCard, drawSentences, inputCard, inputName } from "./working.js";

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

const paragraphs = (texts) => texts.map((text) => html("p", "", text));
const isSame = (a, b) => a?.side === b?.side && a?.role === b?.role && String(a?.index) === String(b?.index);

// Draws in `root`. A target is a cell: {side, role: "input" or "output", index}.
// `host` may have pin(target, follow), move(corner), edit(index, text, seen) and jump(step).
export function createView(root, host = {}) {
  const play = button("▶ Play", () => setPlaying(!timer), "qv-play");
  const help = "Point at any cell, or click one and use the arrow keys." + (host.edit ? " Double-click an input to edit it." : "");
  const count = html("b");
  const jumps = [button("‹ Previous", () => host.jump(-1)), button("Next ›", () => host.jump(1))];
  const verdict = html("div", "qv-verdict", ...jumps, count);
  const [overview, input, beam] = [createOverview(host.move), createGrid("input"), createBeam()];
  const parts = ["errors", "sentences", "outputs", "working", "warnings", "legend", "notes"];
  const [errors, sentences, results, working, warnings, legend, notes] = parts.map((name) => html("div", `qv-${name}`));
  const grids = html("div", "qv-grids", beam.element, input.element, results);
  const figure = html("div", "qv-figure", overview.element, grids);
  const stage = html("div", "qv-stage", figure, working);
  const bar = html("div", "qv-bar", play, legend);
  const corner = html("div", "qv-corner"); // for the host's buttons, next to the controls above
  const besideCell = setAttributes(html("p", "qv-beside-cell"), { role: "alert" });
  root.classList.add("qv");
  errors.setAttribute("role", "alert");
  sentences.setAttribute("aria-live", "polite");
  root.append(errors, corner, verdict, sentences, stage, warnings, bar, notes, besideCell);

  let scene, timer, pinned, shown, room, changes;
  let outputs = []; // each side's grid, or nothing if it has no output
  let hovered = null;

  // With `keepsPin`, the reader has pinned a cell that this scene does not know of yet.
  function update(next, keepsPin = false) {
    changes = compareWith(changes, next, scene && selected());
    scene = next;
    root.classList.toggle("qv-two-pools", Boolean(scene.has_two_pools));
    darken();
    if (!keepsPin && !timer) pinned = scene.pin;
    outputs = scene.panels.map(drawOutput);
    redraw(results, outputs.map(Boolean), () => outputs.filter(Boolean).map((grid) => grid.element));
    drawInput(pinned.side);
    const refusals = scene.panels.map((panel) => [panel.error, panel.advice].filter(Boolean).join(" "));
    redraw(errors, [...new Set([!editedCell() && scene.problem, ...refusals])].filter(Boolean), paragraphs);
    redraw(legend, fullLegend(), drawLegend);
    redraw(notes, [...scene.notes, help], paragraphs);
    verdict.hidden = !scene.verdict;
    setText(count, scene.verdict);
    for (const jump of jumps) jump.hidden = !host.jump || !scene.differences;
    overview.update(scene);
    arrange();
    show();
    reveal();
  }

  function fullLegend() {
    const sign = outputs.find((each) => each?.grid.small?.[0])?.grid.small[0][0];
    const small = { "÷": { divisor: "the divisor that an output used" }, "★": { winner: "the winning sample" } }[sign];
    const isChanged = results.querySelector(".changed, .small-changed");
    const isNew = results.querySelector(".appeared");
    return { ...scene.legend, ...small, ...(isChanged && { changed: "just changed" }), ...(isNew && { appeared: "just appeared" }) };
  }

  function drawOutput(panel, side) {
    const adorn = ({ index, kind, position, small }) => {
      const was = changes.earlier(side, index);
      const classes = [was.text && "changed", was.small && "small-changed", was.isNew && "appeared"].filter(Boolean);
      const words = [panel.windows[position].title, small, kind === "differs" && "differs", classes.length && (was.isNew ? "new" : "changed")];
      return { label: words.filter(Boolean).join(", "), classes };
    };
    return panel.output && (outputs[side] ?? createGrid("output")).update(panel.output, side, adorn);
  }

  // There is one input on the page, framed as this side frames it.
  function drawInput(side) {
    const framed = scene.panels[side]?.input ? side : scene.panels.findIndex((panel) => panel.input);
    input.update(scene.panels[framed].input, framed, ({ index, kind, text }) => ({
      label: [inputName(scene, index), text, scene.legend[kind]].filter(Boolean).join(", "),
    }));
  }

  const allGrids = () => [input, ...outputs.filter(Boolean)];

  function arrange() {
    const measures = allGrids().map((grid) => grid.measures);
    const { style, isBeside } = layOut(room || 1000, measures, Boolean(scene.overview), scene.extent.length !== 2);
    setAttributes(stage, { style, "data-sum": isBeside ? "beside" : "below" });
  }

  const gridOf = ({ side, role }) => (role === "input" ? input : outputs[side]);
  const cellOf = (target) => target && gridOf(target)?.cells?.get(String(target.index));
  const editedCell = () => scene.edited && cellOf({ role: "input", index: scene.edited });
  const selected = () => [pinned, scene.pin].find(cellOf) ?? pinned;
  const windowOf = ({ side, index }) =>
    scene.panels[side]?.windows[cellOf({ side, role: "output", index })?.info.position];

  function targetOf(node) {
    const grid = node?.closest?.("[data-role]");
    if (!grid || !root.contains(grid)) return null;
    return { side: Number(grid.dataset.side), role: grid.dataset.role, index: node.closest(".qv-cell")?.info.index };
  }

  // The view follows a pin that is out of view, or whose window is partly so.
  function pin(target) {
    const follows = !cellOf(target) || (target.role === "output" && scene.window_fits && Boolean(windowOf(target).clipped));
    pinned = target;
    hovered = null;
    changes.forgetSelection();
    scene.edited = null; // its remark covers other cells
    if (cellOf(target)) show();
    reveal();
    host.pin?.(target, follows);
  }

  const reveal = () => requestAnimationFrame(() => setTimeout(() => hovered || allGrids().forEach((grid) => grid.reveal())));

  function light(side, role, indices, className = "lit") {
    for (const index of indices) cellOf({ side, role, index })?.classList.add(className);
  }

  function darken() {
    for (const cell of grids.querySelectorAll(".lit, .pinned")) cell.classList.remove("lit", "pinned", "apart", "winner");
  }

  function show() {
    darken();
    drawInput((hovered ?? pinned).side);
    shown = [hovered, pinned, scene.pin].find(cellOf);
    drawInput((shown ?? pinned).side);
    light(pinned.side, pinned.role, [pinned.index], "pinned");
    const { cards = [], ...words } = !shown ? {} : shown.role === "input" ? showInput(shown) : showOutput(shown);
    redraw(sentences, { ...words, change: changes.words(selected()) }, drawSentences);
    // The words keep the most room that they have needed, so that the cells stay under the pointer.
    if (room) sentences.style.minHeight = `${sentences.offsetHeight}px`;
    const caption = cards.length === 1 && scene.caption ? [scene.caption] : [];
    redraw(working, [cards, caption], () => [...cards.map(drawCard), ...paragraphs(caption)]);
    const clipped = shown?.role === "output" && windowOf(shown).clipped;
    redraw(warnings, [clipped, scene.clamped].filter(Boolean), paragraphs);
    drawBeam();
    drawRemark();
  }

  // The top of a tall picture may be out of sight, so what became of an edit is said under its cell.
  function drawRemark() {
    const cell = editedCell();
    besideCell.hidden = !cell || !scene.problem;
    if (besideCell.hidden) return;
    setText(besideCell, scene.problem);
    const [box, outer] = [cell, root].map((node) => node.getBoundingClientRect());
    const left = Math.max(0, Math.min(box.left - outer.left, outer.width - besideCell.offsetWidth));
    setAttributes(besideCell, { style: `left:${left}px;top:${box.bottom - outer.top + 4}px` });
  }

  const drawBeam = () => beam.draw(allGrids(), shown?.role === "output" ? [input, outputs[shown.side]] : []);

  function showOutput({ side, index }) {
    const { taps, output } = scene.panels[side];
    const own = taps.map((byOutput, axis) => byOutput[output.axes[axis].indexOf(index[axis])]);
    if (taps.length) light(side, "input", product(own));
    const isDilated = own.some((cells) => cells[1] - cells[0] > 1);
    if (isDilated) light(side, "input", product(own), "apart");
    light(side, "input", [windowOf({ side, index }).winner], "winner");
    const words = { cards: [], sentences: [], reason: windowOf({ side, index }).reason, note: "" };
    scene.panels.forEach(({ label }, s) => {
      const window = windowOf({ side: s, index });
      if (!window) return;
      light(s, "output", [index]);
      words.cards.push({ label, title: window.title, lines: window.lines, was: changes.earlier(s, index) });
      if (window.answer?.length) words.sentences.push(window.answer);
      words.note ||= window.note;
    });
    return words;
  }

  function showInput(target) {
    light(target.side, "input", [target.index]);
    const cards = scene.panels.flatMap((panel, side) => {
      if (!panel.taps.length) return [];
      const reading = (byOutput, axis) => panel.output.axes[axis].filter((_, i) => byOutput[i].includes(target.index[axis]));
      const fed = product(panel.taps.map(reading)).filter((index) => cellOf({ side, role: "output", index }).info.kind !== "dropped");
      light(side, "output", fed);
      return [inputCard(scene, panel, cellOf(target).info, fed)];
    });
    const own = cards[target.side] ?? cards[0];
    return { cards, sentences: own ? [own.sentence] : [] };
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
    if (cellOf(target) || (host.pin && first <= target.index[axis] && target.index[axis] <= last)) pin(target);
  }

  const isEditable = (cell) => Boolean(input.grid.exact[cell.info.position]);

  function edit(target) {
    const cell = target?.role === "input" && cellOf(target);
    if (!host.edit || !cell || !isEditable(cell)) return;
    const { seen } = scene;
    openEditor(root, cell, {
      value: input.grid.exact[cell.info.position],
      label: `New value of ${inputName(scene, target.index)}`,
      onChange: (text) => host.edit(target.index, text, seen),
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
    const side = outputs[pinned.side] ? pinned.side : outputs.findIndex(Boolean);
    const cells = [...(outputs[side]?.cells.values() ?? [])];
    const walk = cells.filter((cell) => cell.info.kind !== "dropped").map((cell) => cell.info.index);
    if (!walk.length) return;
    const next = walk.findIndex((index) => String(index) === String(pinned.index)) + 1;
    pinned = { side, role: "output", index: walk[next % walk.length] };
    changes.forgetSelection();
    show();
    reveal();
  }

  function resize() {
    if (root.clientWidth !== room) sentences.style.minHeight = "";
    room = root.clientWidth;
    if (!scene) return;
    arrange();
    drawBeam();
    drawRemark();
  }

  // In the next frame, since arranging changes the size that is observed.
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(root);
  grids.addEventListener("scroll", drawBeam, true);
  function hover(event) {
    const target = event.type === "pointermove" ? targetOf(event.target) : null;
    // In the gap between two cells, the last one stays lit.
    if (isSame(target, hovered) || (target && !target.index)) return;
    hovered = target;
    show();
  }

  for (const type of ["pointermove", "pointerleave"]) root.addEventListener(type, hover);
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

  return { update, corner, errors, stop: () => clearInterval(timer) };
}
