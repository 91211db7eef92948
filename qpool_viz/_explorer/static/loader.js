// Imports modules that came as text. A widget and an offline page have no folder to import from.

function loadModules(sources, entry) {
  const addresses = {};
  const addressOf = (name) => {
    const link = (_, imported) => `from "${addressOf(imported)}"`;
    const source = () => sources[name].replace(/from "\.\/(\w+\.js)"/g, link);
    addresses[name] ??= URL.createObjectURL(new Blob([source()], { type: "text/javascript" }));
    return addresses[name];
  };
  // Every widget on a page shares one copy.
  const loaded = (globalThis.qpoolVizModules ??= {});
  return (loaded[JSON.stringify(sources)] ??= import(addressOf(entry)));
}

// Returns what anywidget expects, at once. Its parts wait for the modules themselves.
function asWidget(loading) {
  return {
    initialize: ({ model }) => void loading.then((module) => module.saveAsPictures(model.widget_manager)),
    async render({ model, el }) {
      const channel = await model.widget_manager.get_model(model.get("channel"));
      return (await loading).render(channel, el);
    },
  };
}
