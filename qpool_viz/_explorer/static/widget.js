// Connects the view to the kernel.

import { asWidget } from "./channel.js";
import { button, html, setAttributes, setText } from "./dom.js";
import { createView } from "./view.js";

const QUIET_MILLISECONDS = 40;
const LINK_ADVICE =
  "A link from here opens with qv.explore(link), or under “Open a link” on the course's site. To get one that can be " +
  "clicked, set the environment variable QPOOL_VIZ_URL to the site's address before you start Jupyter.";

export default asWidget((el, send) => {
  let answer, quiet, heldCorner;
  const asked = {}; // the number of the last request of each name
  const isWaitingFor = (request) => asked[request] > answer.answered;
  const ask = (request, details) => (asked[request] = send(request, details));
  // Of the moves made while the kernel works on one, only the newest is sent.
  const move = (corner) => {
    heldCorner = isWaitingFor("move") ? corner : null;
    if (!heldCorner) ask("move", { corner });
  };
  const view = createView(el, {
    pin: (pin, follow) => ask("pin", { pin, follow }),
    edit: (index, text, seen) => ask("edit", { index, text, seen }),
    jump: (step) => ask("jump", { step }),
    move,
  });
  const [undo, reset] = [button("Undo", () => answer.can_undo && ask("undo")), button("Reset", () => ask("reset"))];
  const history = html("span", "qv-history", undo, reset);
  undo.title = "Undo the last change (Ctrl+Z)";
  reset.title = "Return this example to how it opened";
  view.corner.append(history);

  const code = html("pre");
  const status = setAttributes(html("span", "qv-hint"), { role: "status" });
  const copy = button("Copy code", () => ask("copy"));
  const link = button("Copy link", () => ask("link"));
  const summary = html("summary", "", "Code for this view, and a link to it");
  // The course's site names the page that opens its links.
  const page = document.querySelector("link[rel=qv-view]")?.href;
  const advice = html("p", "qv-hint", LINK_ADVICE);
  el.append(html("details", "qv-code", summary, code, copy, link, status, advice));

  async function copyText(bare) {
    const text = page && bare.startsWith("qpool-view-") ? `${page}#${bare}` : bare;
    try {
      await navigator.clipboard.writeText(text);
      setText(status, "Copied.");
    } catch {
      setText(code, text);
      getSelection().selectAllChildren(code);
      setText(status, "The browser blocks copying here. The text is selected, so press Ctrl+C.");
    }
  }

  function draw(next) {
    if (next.code !== answer?.code) setText(status, "");
    const hasNewProblem = answer && next.problem && next.problem !== answer.problem;
    answer = next;
    if (answer.code) setText(code, answer.code);
    if ((answer.to_copy || answer.not_copied) && (asked.copy || asked.link)) {
      asked.copy = asked.link = 0;
      if (answer.to_copy) copyText(answer.to_copy);
      else setText(status, answer.not_copied);
    }
    advice.hidden = Boolean(page || answer.has_site);
    history.hidden = !answer.can_undo && !history.contains(document.activeElement);
    setAttributes(undo, { "aria-disabled": !answer.can_undo });
    view.update(answer, isWaitingFor("pin"));
    // On a phone, the field that was refused can be a screen above the reason.
    if (hasNewProblem && !answer.edited) view.errors.scrollIntoView({ block: "nearest" });
    clearTimeout(quiet);
    if (heldCorner) move(heldCorner);
    else if (!answer.code) quiet = setTimeout(() => ask("complete"), QUIET_MILLISECONDS);
  }

  function onKey(event) {
    const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
    if (!isUndo || event.target.matches("input[type=text]") || event.target.isContentEditable) return;
    event.preventDefault();
    undo.click();
  }

  const onEntry = (name, text) => ask("type", { name, text });
  return { draw, onKey, onEntry, onGrab: () => ask("grab"), close: view.stop };
});
