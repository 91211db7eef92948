// Draws one frame around the lit window, and a beam from it to its output.

import { html, reuse, setAttributes } from "./dom.js";

// The smallest convex shape around some points: its upper edge, and then its lower one.
function hull(points) {
  const turn = ([ax, ay], [bx, by], [cx, cy]) => (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);
  const sorted = points.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
  return [sorted, sorted.toReversed()].flatMap((run) => {
    const edge = [];
    for (const point of run) {
      while (edge.length > 1 && turn(edge.at(-2), edge.at(-1), point) <= 0) edge.pop();
      edge.push(point);
    }
    return edge;
  });
}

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
  const [svg, polygon] = ["svg", "polygon"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const frames = html("div");
  const element = html("div", "qv-beam", svg, frames);
  svg.append(polygon);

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
    const corners = ends.flat().flatMap((box) => [box.left + 2, box.right - 2].flatMap((x) => [[x, box.top], [x, box.bottom]]));
    setAttributes(polygon, { points: ends.every((each) => each.length) ? hull(corners).join(" ") : "" });
  }

  return { element, draw };
}
