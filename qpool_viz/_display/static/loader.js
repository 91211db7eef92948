// Imports modules that came as text. A widget and an offline page have no folder to import from.

function loadModules(sources, entry) {
  const addresses = {};
  const addressOf = (name) => {
    const link = (_, imported) => `from "${addressOf(imported)}"`;
    const source = () => sources[name].replace(/from "\.\/(\w+\.js)"/g, link);
    addresses[name] ??= URL.createObjectURL(new Blob([source()], { type: "text/javascript" }));
    return addresses[name];
  };
  return import(addressOf(entry)).finally(() => Object.values(addresses).forEach((a) => URL.revokeObjectURL(a)));
}
