// The written-out sum, and the words for an input cell.

import { html } from "./dom.js";

const MOST_LISTED = 16;

// A term is [text, kind]. A value stays on one line, and a count of taps looks like its cells.
function drawTerm([text, kind]) {
  return kind ? html("span", kind === "value" ? "" : `qv-chip ${kind}`, text) : text;
}

export function drawWorking({ cards = [], note }) {
  return [...cards.map(drawCard), ...(note ? [html("p", "qv-cause", note)] : [])];
}

function drawCard([label, title, lines]) {
  const head = html("div", "qv-head", html("b", "", title), html("span", "", label));
  const rows = lines.flatMap(([stage, terms]) => [html("dt", "", stage), html("dd", "", ...terms.map(drawTerm))]);
  return html("div", "qv-card", head, html("dl", "", ...rows));
}

export function inputName(scene, index) {
  const entries = [...index];
  return `input[${scene.plane.map((entry) => entry ?? entries.shift()).join(", ")}]`;
}

// `outputs` holds the indices of the windows that have a tap on this cell.
export function inputCard(scene, label, { index, kind, text, share }, outputs) {
  const title = (share ? "gradient of " : "") + inputName(scene, index) + (text ? ` = ${text}` : "");
  const isCropped = scene.extent.some(([first, last, from, to]) => to - from < last - first);
  const count = `${outputs.length} output${outputs.length === 1 ? "" : "s"}${isCropped ? " in view" : ""}`;
  const listed = outputs.slice(0, MOST_LISTED).flatMap((at) => [[" ", ""], [`[${at.join(", ")}]`, "value"]]);
  const rest = outputs.length > MOST_LISTED ? " ..." : "";
  const lines = [
    ["kind", [[scene.legend[kind], ""]]],
    ["lies in", [[count + (outputs.length ? ":" : ""), ""], ...listed, [rest, ""]]],
    ...(share ? [["gradient", [[share, ""]]]] : []),
  ];
  return [label, title, lines];
}
