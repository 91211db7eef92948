// Remembers the scene from before a control moved, to tell which outputs changed, appeared or went.

const subjectOf = ({ seen, plane }) => String([seen?.input, seen?.as_reals, plane]);
const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
const has = (shape, index) => index.every((at, axis) => at < shape[axis]);
const outputs = (count) => `${count.toLocaleString("en")} output${count === 1 ? "" : "s"}`;
const named = ({ index }) => `[${index.join(", ")}]`;

// What a panel says of an output: its cell's text, its exact value, and its divisor or winner.
function readOutput({ output, windows } = {}, index) {
  const places = output?.axes.map((axis, i) => axis.indexOf(index[i]));
  if (!places || places.includes(-1)) return {};
  const at = places.reduce((position, place, i) => position * output.axes[i].length + place, 0);
  return { text: output.text[at], value: windows[at].title.split(" = ")[1], small: output.small?.[at] };
}

// Says how many outputs of a plane appeared and went, in view or not.
function describeShapes(was, now) {
  const kept = sizeOf(now.map((length, axis) => Math.min(length, was[axis])));
  const [appeared, went] = [sizeOf(now) - kept, sizeOf(was) - kept];
  const parts = [appeared && `${outputs(appeared)} appeared`, went && `${outputs(went)} disappeared`];
  return parts.filter(Boolean).join(" and ");
}

// `last` is what this returned for the scene before, and `selected` is the cell that was pinned in it.
// The revision stays the same during a drag, so the whole drag is compared with its start.
export function compareWith(last, scene, selected) {
  let before;
  if (last && subjectOf(last.scene) === subjectOf(scene)) {
    before = last.scene.revision === scene.revision ? last.before : { panels: last.scene.panels, selected };
  }

  // A side's shape before and now, or nothing unless it had an output both times.
  function shapesOf(side) {
    const shapes = [before, scene].map((each) => each?.panels[side]?.shape);
    return shapes.every((shape) => shape?.length) ? shapes : null;
  }

  // Returns `isNew`, or those of an output's earlier `text`, `value` and `small` that were other than now.
  function earlier(side, index) {
    const shapes = shapesOf(side);
    if (!shapes || !has(shapes[1], index)) return {};
    if (!has(shapes[0], index)) return { isNew: true };
    const [was, now] = [before, scene].map((each) => readOutput(each.panels[side], index));
    return Object.fromEntries(Object.entries(was).filter(([part]) => was[part] !== now[part]));
  }

  function words(nowSelected) {
    const sentences = scene.panels.flatMap(({ label }, side) => {
      const change = shapesOf(side) && describeShapes(...shapesOf(side));
      if (!change) return [];
      return scene.panels.length > 1 ? `${change} (${label}).` : `${change}.`;
    });
    const was = before?.selected;
    if (sentences.length && was?.role === "output" && nowSelected.role === "output" && named(was) !== named(nowSelected)) {
      sentences.push(`The selection moved from ${named(was)} to ${named(nowSelected)}.`);
    }
    return sentences.join(" ");
  }

  // Once the reader has chosen another cell, the control did not move the selection there.
  const forgetSelection = () => delete before?.selected;

  return { scene, before, earlier, words, forgetSelection };
}
