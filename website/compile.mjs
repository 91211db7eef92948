// Usage: node compile.mjs PYODIDE_FOLDER OUT
// Starts Pyodide as a kernel would, and writes the bytecode of each module that it needed.

import { mkdirSync } from "node:fs";
import { join, sep } from "node:path";
import { pathToFileURL } from "node:url";

const [folder, out] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL(join(folder, "pyodide.mjs")));
const pyodide = await loadPyodide({ indexURL: folder + sep, env: { PYTHONNODEBUGRANGES: "1" } });
await pyodide.loadPackage(Object.keys(pyodide.lockfile.packages));
mkdirSync(out);
pyodide.mountNodeFS("/out", out);

try {
  pyodide.runPython(`
import importlib.util, marshal, pathlib, re, sys

import anywidget, numpy.random, pygments.lexers.python, qpool_viz.lessons
from qpool_viz import *
explore()
import piplite, pyodide_kernel

def save(path, source):
    # Docstrings are large, so only those that a learner may ask for are kept.
    has_help = re.search("pyodide|qpool_viz|numpy|IPython|widget|traitlets|random", path)
    code = compile(source, path, "exec", dont_inherit=True, optimize=0 if has_help else 2)
    target = pathlib.Path("/out", re.sub(r".*?(\\.zip|site-packages)/", "", path) + "c")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Flag 1 in the header tells Python not to compare the bytecode with its source.
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    target.write_bytes(header + marshal.dumps(code))

for module in list(sys.modules.values()):
    path = getattr(module, "__file__", None) or ""
    if path.endswith(".py") and hasattr(module.__loader__, "get_data"):
        save(path, module.__loader__.get_data(path))
`);
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
