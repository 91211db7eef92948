// The browser's end of the protocol, which widgets/channel.py describes.

import { adoptControls, saveAsPictures } from "./notebook.js";

// Returns what anywidget expects. `open(el, ask)` returns {draw, onKey, onEntry, onGrab, close}, of
// which only the first is needed. `ask` sends a request and returns its number; `draw` gets each answer.
export function asWidget(open) {
  return {
    initialize: ({ model }) => saveAsPictures(model),
    async render({ model, el, host }) {
      const channel = await host.getModel(model.get("channel"));
      let number = 0;
      const ask = (request, details) => {
        // By the clock, so that numbers rise across all the views of one widget.
        number = Math.max(number + 1, Date.now());
        channel.send({ request, number, ...details });
        return number;
      };
      const { draw, close, ...handlers } = open(el, ask);
      const controls = adoptControls(el, handlers);
      const onAnswer = () => {
        const answer = JSON.parse(channel.get("answer"));
        draw(answer);
        controls.setRemarks(answer.remarks);
      };
      channel.on("change:answer", onAnswer);
      onAnswer();
      return () => {
        channel.off("change:answer", onAnswer);
        controls.release();
        close?.();
      };
    },
  };
}
