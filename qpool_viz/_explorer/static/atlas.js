// The atlas. Python draws the map, as it does for a saved notebook, and this makes its points buttons.

import { asWidget } from "./channel.js";
import { html, setAttributes } from "./dom.js";

// Key: [the entry of a point that it changes, step].
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [2, -1], ArrowDown: [2, 1] };

export default asWidget((el, ask) => {
  const [map, status] = [html("div", "qv-atlas"), html("b", "qv-hint")];
  const tiles = new Map();
  let drawn, wasClicked;
  el.classList.add("qv");
  el.append(map, status);

  function makeButton(tile) {
    const point = tile.title.match(/\d+/g).map(Number);
    const [size, kernel, stride, padding] = point;
    tiles.set(String(point), tile);
    setAttributes(tile, { role: "button", "aria-label": tile.title, tabindex: size * stride === 1 ? 0 : -1 });
    tile.onclick = () => (wasClicked = ask("choose", { size, kernel, stride, padding }));
    tile.onkeydown = (event) => {
      if (["Enter", " "].includes(event.key) && !event.shiftKey) tile.click();
      else if (!(event.key in STEPS)) return;
      event.preventDefault();
      const [entry, step] = STEPS[event.key] ?? [];
      tiles.get(String(point.map((n, i) => (i === entry ? n + step : n))))?.focus();
    };
  }

  function draw({ picture, point, is_working: isWorking = false }) {
    setAttributes(map, { "aria-busy": isWorking });
    if (picture !== drawn) {
      map.innerHTML = drawn = picture;
      map.querySelectorAll("[title]").forEach(makeButton);
    }
    for (const [at, tile] of tiles) setAttributes(tile, { "aria-pressed": at === String(point) });
    status.textContent = point ? `Open below: ${tiles.get(String(point)).title}` : "The layer below is not on this map.";
    if (isWorking) status.textContent = "Working out the new map…";
    // Once the explorer has been drawn, bring its sum into view.
    if (wasClicked) setTimeout(() => el.closest(".qv-controls").querySelector(".qv-stage").scrollIntoView({ block: "nearest" }), 100);
    wasClicked = false;
  }

  return { draw };
});
