// The written-out sum, and the words for a hovered input cell.

const UNBROKEN = /([\d,]+ (?:samples?|padding|overhang)|\([^ ()]+\))/;

// A term stays on one line, and a count of taps looks like the cells that it counts.
function withChips(words) {
  return words.split(UNBROKEN).map((part, i) => {
    if (i % 2 === 0) return part;
    const kind = part.split(" ")[1]?.replace(/s$/, "");
    return html("span", kind && `qv-chip ${kind}`, part);
  });
}

function drawCard(label, title, lines) {
  const head = html("div", "qv-head", html("b", "", title), html("span", "", label));
  const rows = lines.map(([stage, terms]) => [stage, terms.map(([text]) => text).join("")]).flatMap(([stage, words]) => [
    html("dt", "", stage),
    html("dd", "", ...withChips(words.replace("->", "→"))),
  ]);
  return html("div", "qv-card", head, html("dl", "", ...rows));
}

function inputName(scene, index) {
  const entries = [...index];
  return scene.input_name.replaceAll("{}", () => entries.shift());
}

function inputCard(scene, label, { index, kind, text }, windows) {
  const title = inputName(scene, index) + (text ? ` = ${text}` : "");
  const fed = windows.map((window) => window.title.split(" = ")[0].replace("output", ""));
  const reach = fed.length === 1 ? "1 output" : `${fed.length} outputs`;
  const where = scene.extent.some(([first, last, from, to]) => to - from < last - first);
  const listed = fed.length ? `: ${fed.slice(0, 16).join(" ")}${fed.length > 16 ? " ..." : ""}` : "";
  return drawCard(label, title, [
    ["kind", scene.legend[kind]],
    [kind === "sample" ? "feeds" : "lies in", reach + (where ? " in view" : "") + listed],
  ]);
}
