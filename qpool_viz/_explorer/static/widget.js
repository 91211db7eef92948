// Connects the view to the kernel.

import { asWidget } from "./channel.js";
import { button, html, setAttributes, setHidden, setText } from "./dom.js";
import { createView } from "./view.js";

const QUIET_MILLISECONDS = 40;

export default asWidget((el, send, widgets) => {
  let answer, quiet, heldCorner;
  let slider; // the model of the slider that moved last
  let ahead = {}; // the scenes for its next positions, by value
  const asked = {}; // the number of the last request of each name
  const isWaitingFor = (request) => asked[request] > answer.answered;
  const ask = (request, details) => {
    ahead = {};
    asked[request] = send(request, details);
  };
  // Of the moves made while the kernel works on one, only the newest is sent.
  const move = (corner) => {
    heldCorner = isWaitingFor("move") ? corner : null;
    if (!heldCorner) ask("move", { corner });
  };
  const view = createView(el, {
    pin: (pin, follow) => ask("pin", { pin, follow }),
    edit: (index, text) => ask("edit", { index, text }),
    jump: (step) => ask("jump", { step }),
    move,
  });
  const [undo, reset] = [button("Undo", () => ask("undo")), button("Reset", () => ask("reset"))];
  const history = html("span", "qv-history", undo, reset);
  undo.title = "Undo the last change (Ctrl+Z)";
  reset.title = "Return this example to how it opened";
  view.bar.append(history);

  const code = html("pre");
  const status = setAttributes(html("span", "qv-hint"), { role: "status" });
  const copy = button("Copy code", () => (answer.code && !answer.is_code_shortened ? copyText(answer.code) : ask("copy")));
  const link = button("Copy link", () => ask("link"));
  const summary = html("summary", "", "Code for this view, and a link to it");
  el.append(html("details", "qv-code", summary, code, copy, link, status));

  async function copyText(bare) {
    // The course's site names the page that opens its links.
    const page = bare.startsWith("qpool-view-") && document.querySelector("link[rel=qv-view]")?.href;
    const text = page ? `${page}#${bare}` : bare;
    try {
      await navigator.clipboard.writeText(text);
      const isBare = text.startsWith("qpool-view-");
      setText(status, isBare ? "Copied. Open it with qv.explore(link), or paste it into the course's site." : "Copied.");
    } catch {
      setText(code, text);
      getSelection().selectAllChildren(code);
      setText(status, "The browser blocks copying here. The text is selected, so press Ctrl+C.");
    }
  }

  function draw(next) {
    if (next.code !== answer?.code) setText(status, "");
    answer = next;
    ahead = {};
    view.update(answer, isWaitingFor("pin"));
    if (answer.code) setText(code, answer.code);
    if ((answer.to_copy || answer.not_copied) && (asked.copy || asked.link)) {
      asked.copy = asked.link = 0;
      if (answer.to_copy) copyText(answer.to_copy);
      else setText(status, answer.not_copied);
    }
    setHidden(history, !answer.can_undo && !history.contains(document.activeElement));
    setAttributes(undo, { "aria-disabled": !answer.can_undo });
    clearTimeout(quiet);
    if (heldCorner) move(heldCorner);
    else if (!answer.code) quiet = setTimeout(() => ask("complete"), QUIET_MILLISECONDS);
    if (answer.ahead) prepare(answer);
  }

  async function prepare(known) {
    const moved = await widgets.get_model(known.ahead.slider);
    slider?.off("change:value", drawAhead);
    slider = moved.on("change:value", drawAhead);
    if (known === answer && !Object.keys(asked).some(isWaitingFor)) ahead = known.ahead.scenes;
  }

  // The kernel's own answer to this step follows as usual.
  function drawAhead() {
    const next = ahead[slider.get("value")];
    ahead = {};
    if (next) view.update(next);
  }

  function onKey(event) {
    const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
    if (!isUndo || event.target.matches("input[type=text]") || event.target.isContentEditable) return;
    event.preventDefault();
    ask("undo");
  }

  function close() {
    view.stop();
    clearTimeout(quiet);
    slider?.off("change:value", drawAhead);
  }

  return { draw, onKey, close };
});
