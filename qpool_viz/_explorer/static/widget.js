// Connects the view to the kernel.

import { button, html, setAttributes, setHidden, setText } from "./dom.js";
import { adoptControls } from "./notebook.js";
import { createView } from "./view.js";

export { saveAsPictures } from "./notebook.js";

const QUIET_MILLISECONDS = 40;

export function render(model, el) {
  let scene, quiet;
  let lastPin = 0;
  let isCopying = false;
  let slider; // the model of the slider that moved last
  let ahead = {}; // the scenes for its next positions, by value
  const ask = (request, details) => {
    ahead = {};
    model.send({ request, ...details });
  };
  const view = createView(el, {
    pin: (pin, follow) => ask("pin", { pin, follow, number: (lastPin = Math.max(lastPin + 1, Date.now())) }),
    edit: (index, text) => ask("edit", { index, text }),
    jump: (step) => ask("jump", { step }),
    // A trait, not a message: while the kernel is busy, ipywidgets keeps only its newest value.
    move: (corner) => {
      model.set("move", { corner, time: Date.now() });
      model.save_changes();
    },
  });
  const [undo, reset] = [button("Undo", () => ask("undo")), button("Reset", () => ask("reset"))];
  const history = html("span", "qv-history", undo, reset);
  undo.title = "Undo the last change (Ctrl+Z)";
  reset.title = "Return this example to how it opened";
  view.bar.append(history);

  const code = html("pre");
  const status = setAttributes(html("span", "qv-hint"), { role: "status" });
  const copy = button("Copy", () => {
    if (scene.code && !scene.is_code_shortened) return copyText(scene.code);
    isCopying = true;
    ask("code");
  });
  el.append(html("details", "qv-code", html("summary", "", "Code for this view"), code, copy, status));

  async function copyText(text) {
    try {
      await navigator.clipboard.writeText(text);
      setText(status, "Copied.");
    } catch {
      setText(code, text);
      getSelection().selectAllChildren(code);
      setText(status, "The browser blocks copying here. The code is selected, so press Ctrl+C.");
    }
  }

  function repaint() {
    scene = JSON.parse(model.get("scene"));
    ahead = {};
    view.update(scene, scene.last_pin < lastPin);
    if (scene.code) setText(code, scene.code);
    if (!scene.is_completion) setText(status, "");
    setHidden(history, !scene.can_undo && !history.contains(document.activeElement));
    setAttributes(undo, { "aria-disabled": !scene.can_undo });
    // While a control moves, scenes have only the pinned sum. The rest is fetched once it stops.
    clearTimeout(quiet);
    if (!scene.code) quiet = setTimeout(() => ask("complete"), QUIET_MILLISECONDS);
  }

  // One step of a slider is drawn at once. The kernel's own answer follows as usual.
  function drawAhead() {
    const next = ahead[slider.get("value")];
    ahead = {};
    if (next) view.update(next);
  }

  async function onMessage(message) {
    if (message.slider) {
      const [known, moved] = [scene, await model.widget_manager.get_model(message.slider)];
      slider?.off("change:value", drawAhead);
      slider = moved.on("change:value", drawAhead);
      if (known === scene && message.last_pin >= lastPin) ahead = JSON.parse(message.scenes);
    } else if (isCopying) {
      isCopying = false;
      copyText(message.code);
    }
  }

  const release = adoptControls(el, (event) => {
    const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
    if (!isUndo || event.target.matches("input[type=text]") || event.target.isContentEditable) return;
    event.preventDefault();
    ask("undo");
  });
  model.on("change:scene", repaint);
  model.on("msg:custom", onMessage);
  repaint();
  return () => {
    view.stop();
    release();
    clearTimeout(quiet);
    slider?.off("change:value", drawAhead);
    model.off("change:scene", repaint);
    model.off("msg:custom", onMessage);
  };
}
