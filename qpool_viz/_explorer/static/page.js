// Explorers with no kernel: each control picks among scenes that Python worked out in advance.

import { html } from "./dom.js";
import { createView } from "./view.js";

async function openScenes(root) {
  const packed = Uint8Array.from(atob(root.dataset.scenes), (letter) => letter.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { controls, scenes } = await new Response(unpacked).json();
  let revision = 0;
  let dragged; // as in the live explorer, the moves of one drag are one revision
  // The reader's pin stays as the controls move, while its cell is there.
  function repaint(keepsPin) {
    const chosen = controls.reduce((at, control) => at * control.choices.length + control.chosen, 0);
    view.update({ ...scenes[chosen], revision }, keepsPin);
  }
  function onChange(input) {
    if (input !== dragged) revision += 1;
    dragged = input.type === "range" ? input : null;
    repaint(true);
  }
  const atFirst = controls.map((control) => control.chosen);
  const choices = html("div", "qv-choices");
  const reset = html("button", "", "Reset");
  const drawChoices = () => choices.replaceChildren(...controls.map((each) => drawChoice(each, onChange)), reset);
  reset.onclick = () => {
    controls.forEach((control, place) => (control.chosen = atFirst[place]));
    drawChoices();
    reset.focus();
    onChange(reset);
  };
  if (controls.length) drawChoices();
  choices.addEventListener("pointerdown", () => (dragged = null));
  root.replaceChildren(choices);
  const view = createView(root);
  repaint(false);
}

function drawChoice(control, onChange) {
  const isFlag = control.choices[0] === "False";
  const input = html("input");
  const readout = html("output", "", isFlag ? "" : control.choices[control.chosen]);
  Object.assign(input, { name: control.name, type: isFlag ? "checkbox" : "range" });
  if (isFlag) input.checked = control.chosen === 1;
  else Object.assign(input, { max: control.choices.length - 1, value: control.chosen });
  input.addEventListener("input", () => {
    control.chosen = Number(isFlag ? input.checked : input.value);
    if (!isFlag) readout.textContent = control.choices[control.chosen];
    onChange(input);
  });
  const parts = isFlag ? [input, control.name] : [control.name.replace("_", " "), input, readout];
  return html("label", "", ...parts, html("span", "qv-hint", control.remark ?? ""));
}

document.querySelectorAll("[data-scenes]").forEach(openScenes);
