// Connects the view to the kernel.

function render({ model, el }) {
  // While the kernel is busy, ipywidgets keeps only the newest value of a trait.
  const tell = (name, value) => {
    model.set(name, value);
    model.save_changes();
  };
  let requests = 0;
  const ask = (kind, value) => tell("request", { kind, value, number: [Date.now(), requests++] });
  const view = createView(el, {
    pin: (index) => ask("pin", index),
    move: (corner) => ask("move", corner),
    edit: (index, text) => model.send({ index, text }),
  });

  const code = html("pre");
  const copy = html("button", "", "Copy");
  copy.addEventListener("click", () => navigator.clipboard.writeText(code.textContent));
  el.append(html("details", "qv-code", html("summary", "", "Code for this view"), code, copy));

  const repaint = () => {
    const scene = JSON.parse(model.get("scene"));
    view.update(scene);
    code.textContent = scene.code;
  };
  model.on("change:scene", repaint);
  repaint();
  return () => {
    view.stop();
    model.off("change:scene", repaint);
  };
}

export default { render };
