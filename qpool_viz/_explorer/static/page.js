// The offline page: each control picks among scenes that Python worked out in advance.

import { html } from "./dom.js";
import { createView } from "./view.js";

const root = document.getElementById("view");
const packed = Uint8Array.from(atob(root.dataset.scenes), (letter) => letter.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const { controls, scenes } = await new Response(unpacked).json();
const view = createView(root);

// The reader's pin stays as the controls move, while its cell is there.
function repaint(keepsPin) {
  view.update(scenes[controls.reduce((at, c) => at * c.choices.length + c.chosen, 0)], keepsPin);
}

for (const control of controls) {
  const isFlag = control.choices[0] === "False";
  const input = html("input");
  const readout = html("output", "", isFlag ? "" : control.choices[control.chosen]);
  Object.assign(input, { name: control.name, type: isFlag ? "checkbox" : "range" });
  if (isFlag) input.checked = control.chosen === 1;
  else Object.assign(input, { max: control.choices.length - 1, value: control.chosen });
  input.addEventListener("input", () => {
    control.chosen = Number(isFlag ? input.checked : input.value);
    if (!isFlag) readout.textContent = control.choices[control.chosen];
    repaint(true);
  });
  const parts = isFlag ? [input, control.name] : [control.name.replace("_", " "), input, readout];
  document.getElementById("controls").append(html("label", "", ...parts));
}
repaint(false);
