// Remembers the scene from before a control moved, to tell which outputs and divisors changed.

const subjectOf = ({ seen, plane }) => String([seen?.input, seen?.as_reals, plane]);

// What a panel says of an output: its cell's text, its exact value, and its divisor or winner.
function readOutput({ output, windows } = {}, index) {
  const places = output?.axes.map((axis, i) => axis.indexOf(index[i]));
  if (!places || places.includes(-1)) return {};
  const at = places.reduce((position, place, i) => position * output.axes[i].length + place, 0);
  return { text: output.text[at], value: windows[at].title.split(" = ")[1], small: output.small?.[at] };
}

// `last` is what this returned for the scene before. While the revision is the same, the marks stay.
export function compareWith(last, scene) {
  let before;
  if (last && subjectOf(last.scene) === subjectOf(scene)) before = last.scene.revision === scene.revision ? last.before : last.scene;
  // Returns those of an output's earlier `text`, `value` and `small` that were other than now.
  function earlier(side, index) {
    const [was, now] = [before, scene].map((each) => readOutput(each?.panels[side], index));
    return Object.fromEntries(Object.entries(was).filter(([part]) => was[part] !== now[part]));
  }
  return { scene, before, earlier };
}
