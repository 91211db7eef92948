// Remembers the scene from before a control moved, to tell which outputs and divisors changed.

import { product } from "./grid.js";

const byIndex = (grid, entries) => new Map(grid && product(grid.axes).map((index, i) => [String(index), entries[i]]));
const subjectOf = ({ seen, plane }) => String([seen?.input, seen?.as_reals, plane]);

// What a panel says of each output: its cell's text, its exact value, and its divisor or winner.
const readOutputs = ({ output, windows, divisors, winners }) => ({
  text: byIndex(output, output?.text),
  value: byIndex(output, windows.map((window) => window.title.split(" = ")[1])),
  small: byIndex(winners ?? divisors, (winners ?? divisors)?.text.map((text) => (winners ? "★" : "÷") + text)),
});

// `last` is what this returned for the scene before. While the revision is the same, the marks stay.
export function compareWith(last, scene) {
  const now = scene.panels.map(readOutputs);
  let before = [];
  if (last?.subject === subjectOf(scene)) before = last.revision === scene.revision ? last.before : last.now;

  // Returns the earlier "text", "value" or "small" of an output, if it was another.
  function earlier(side, index, part) {
    const was = before[side]?.[part].get(String(index));
    return was === now[side][part].get(String(index)) ? undefined : was;
  }

  return { subject: subjectOf(scene), revision: scene.revision, before, now, earlier };
}
