// Draws one frame around the lit window, and a beam from it to its output.

import { html, reuse, setAttributes } from "./dom.js";

// The box around the lit cells of one depth slice, cut to what its grid has scrolled into view.
function litBox(slice, origin) {
  const lit = slice.querySelectorAll(".lit");
  if (!lit.length) return [];
  const [first, last, seen] = [lit[0], lit[lit.length - 1], slice.parentNode].map((n) => n.getBoundingClientRect());
  const left = Math.max(first.left, seen.left) - origin.left - 1;
  const right = Math.min(last.right, seen.right) - origin.left + 1;
  return left < right ? [{ left, right, top: first.top - origin.top - 1, bottom: last.bottom - origin.top + 1 }] : [];
}

export function createBeam() {
  const [svg, ...halves] = ["svg", "polygon", "polygon"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const frames = html("div");
  const element = html("div", "qv-beam", svg, frames);
  svg.append(...halves);

  // Each of `grids` gets its frames. `joined` holds the input's grid and one output's, or nothing.
  function draw(grids, joined) {
    const origin = element.getBoundingClientRect();
    if (!origin.width) return; // the explorer is hidden
    const boxesOf = (grid) => [...grid.body.children].flatMap((slice) => litBox(slice, origin));
    const ends = joined.map(boxesOf);
    const boxes = grids.flatMap(boxesOf);
    reuse(frames, boxes.length, () => html("div", "qv-window")).forEach((frame, i) => {
      const { left, right, top, bottom } = boxes[i];
      setAttributes(frame, { style: `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px` });
    });
    // The beam is what the window's two diagonals sweep on their way to the output's.
    const [from, to] = [ends[0]?.at(-1), ends[1]?.[0]];
    [["top", "bottom"], ["bottom", "top"]].forEach(([a, b], i) => {
      const points = from && to ? [from.left, from[a], from.right, from[b], to.right, to[b], to.left, to[a]] : [];
      setAttributes(halves[i], { points: points.join(" ") });
    });
  }

  return { element, draw };
}
