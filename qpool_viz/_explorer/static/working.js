// The sentence above the picture, the written-out sum, and the words for an input cell.

import { html } from "./dom.js";

const MOST_LISTED = 16;
const MAIN_STAGES = ["sum", "divisor", "maximum", "winner", "dropped", "kind", "lies in", "gradient"];

// A term is [text, kind]. A count of taps has the colour of its cells.
function drawTerm([text, kind]) {
  if (!kind) return text.replace(/, (ties [^→]*) →/, " to the nearest ($1) →");
  // A line may break between samples, but not inside one.
  const pieces = text.split(/(?<=[+,]) /).flatMap((piece) => [" ", html("span", "", piece)]);
  return html("span", `qv-term ${kind}`, ...pieces.slice(1));
}

const drawTerms = (terms) => terms.map(drawTerm);

export function drawSentences({ sentences = [], reason = [], note, change }) {
  const last = note ? html("p", "qv-cause", note) : html("p", "qv-reason", ...drawTerms(reason));
  const answers = sentences.map((terms) => html("p", "qv-answer", ...drawTerms(terms)));
  return [...answers, last, html("p", "qv-change", change)];
}

export function drawCard({ label, title, lines, was: { value, small, isNew } = {} }) {
  const was = [isNew && "new", value && `was ${value}`, small?.replace("÷", "divisor was ").replace("★", "winner was ")];
  const head = html("div", "qv-head", html("b", "", title), html("span", "qv-was", was.filter(Boolean).join(", ")), html("span", "", label));
  const steps = lines.map(([stage, terms]) =>
    html("div", MAIN_STAGES.includes(stage) ? "qv-main-step" : "", html("dt", "", stage), html("dd", "", ...drawTerms(terms))),
  );
  return html("div", "qv-card", head, html("dl", "", ...steps));
}

export function inputName(scene, index) {
  const entries = [...index];
  return `input[${scene.plane.map((entry) => entry ?? entries.shift()).join(", ")}]`;
}

// `outputs` holds the indices of the windows that have a tap on this cell.
export function inputCard(scene, { label, input, shares }, { index, position }, outputs) {
  const share = shares[position];
  const value = (!share && input.exact[position]) || input.text[position];
  const title = (share ? "gradient of " : "") + inputName(scene, index) + (value ? ` = ${value}` : "");
  const isCropped = scene.extent.some(([first, last, from, to]) => to - from < last - first);
  const count = `${outputs.length} output${outputs.length === 1 ? "" : "s"}${isCropped ? " in view" : ""}`;
  const listed = outputs.slice(0, MOST_LISTED).map((at) => `[${at.join(",\u00a0")}]`);
  const rows = { kind: scene.legend[input.kind[position]], "lies in": listed.join(" ") + (outputs.length > MOST_LISTED ? " ..." : ""), gradient: share };
  const lines = Object.entries(rows).flatMap(([stage, words]) => (words ? [[stage, [[words, ""]]]] : []));
  return { label, title, lines, sentence: [[`${inputName(scene, index).replace("input", "Input ")} is in the window of ${count}.`, ""]] };
}
