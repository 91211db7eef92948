// Joins the edits that two tabs made to one notebook. Cells are in the JSON of a notebook file.

const sourceOf = (cell) => [cell.source].flat().join("");
const attachmentsOf = (cell) => JSON.stringify(cell.attachments ?? {});
// What a student writes in a cell. Outputs are left out, since running the cell brings them back.
const writingOf = (cell) => cell && JSON.stringify([cell.cell_type, sourceOf(cell), attachmentsOf(cell)]);
const isSameCell = (one, other) => writingOf(one) === writingOf(other);
// Before version 4.5 of the format, cells had no ids.
const byId = (cells) => new Map(cells.map((cell, place) => [cell.id ?? place, cell]));

export const areSame = (some, others) => some.length === others.length && some.every((cell, place) => isSameCell(cell, others[place]));

// `ours` and `theirs` both began as `base`. A cell that they changed in different ways is kept twice.
export function merged(base, ours, theirs) {
  if (areSame(base, ours)) return { cells: theirs, keptBoth: false };
  const [baseCells, ourCells, theirCells] = [base, ours, theirs].map(byId);
  const cells = [];
  let keptBoth = false;
  for (const [id, our] of ourCells) {
    const before = baseCells.get(id);
    const their = theirCells.get(id);
    if (isSameCell(our, before)) {
      if (their) cells.push(their);
      continue;
    }
    cells.push(our);
    if (their && !isSameCell(their, before) && !isSameCell(their, our)) {
      cells.push({ ...their, id: Math.random().toString(36).slice(2) });
      keptBoth = true;
    }
  }
  [...theirCells].forEach(([id, their], place) => {
    if (!ourCells.has(id) && !isSameCell(their, baseCells.get(id))) cells.splice(place, 0, their);
  });
  return { cells, keptBoth };
}

// Changes no more of the open notebook than it must, so that the cursor and live widgets stay.
export function showCells(notebook, cells) {
  const placeOf = (id) => notebook.cells.findIndex((shown) => shown.id === id);
  cells.forEach((cell, place) => {
    const skipped = placeOf(cell.id) - place;
    if (skipped > 0) notebook.deleteCellRange(place, place + skipped);
    const shown = notebook.cells[place]?.toJSON();
    const isInPlace = shown && shown.id === (cell.id ?? shown.id);
    if (isInPlace && isSameCell({ ...shown, source: cell.source }, cell)) {
      if (sourceOf(shown) !== sourceOf(cell)) notebook.cells[place].setSource(sourceOf(cell));
      return;
    }
    if (isInPlace) notebook.deleteCell(place);
    notebook.insertCell(place, { ...cell, outputs: [], execution_count: null });
  });
  notebook.deleteCellRange(cells.length, notebook.cells.length);
}
