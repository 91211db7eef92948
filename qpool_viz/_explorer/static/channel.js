// The browser's end of the protocol, which widgets/channel.py describes.

import { adoptControls, saveAsPictures } from "./notebook.js";

// Returns what anywidget expects. `open(el, ask, widgets)` returns {draw, onKey, close}, of which
// the last two are optional. `ask` sends a request and returns its number; `draw` gets each answer.
export function asWidget(open) {
  return {
    initialize: ({ model }) => saveAsPictures(model.widget_manager),
    async render({ model, el }) {
      const channel = await model.widget_manager.get_model(model.get("channel"));
      let number = 0;
      const ask = (request, details) => {
        // By the clock, so that numbers rise across all the views of one widget.
        number = Math.max(number + 1, Date.now());
        channel.send({ request, number, ...details });
        return number;
      };
      const { draw, onKey, close } = open(el, ask, model.widget_manager);
      const onAnswer = () => draw(JSON.parse(channel.get("answer")));
      const release = adoptControls(el, onKey);
      channel.on("change:answer", onAnswer);
      onAnswer();
      return () => {
        channel.off("change:answer", onAnswer);
        release();
        close?.();
      };
    },
  };
}
