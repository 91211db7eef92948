// Chooses the largest cells at which the grids and the sum fit the page's width and one screen.

const SIZES = [46, 43, 40, 37, 34, 31, 28, 26, 24];
const [SUM_WIDTH, TITLE_HEIGHT, OVERVIEW_WIDTH] = [340, 40, 150];
const [HEIGHT_BESIDE_SUM, HEIGHT_ABOVE_SUM] = [410, 330];

const fontSize = (size) => Math.min(Math.max(11, Math.floor(size / 3.1)), 14);
const cellWidth = (size, { digits, gutter }) => Math.max(size, 0.66 * fontSize(size) * digits + 7 + gutter);

// Each grid is {slices, rows, columns, digits, ruler, gutter}. Returns the variables that view.css reads.
// A 1-D or 3-D input `isWide`, and has its outputs below it.
export function layOut(room, [input, ...outputs], hasOverview, isWide) {
  const gap = room < 560 ? 12 : 44;
  const width = (grid, size) => grid.slices * (grid.ruler + grid.columns * cellWidth(size, grid) + 8);
  const height = (grid, size) => TITLE_HEIGHT + grid.rows * size;
  const total = (lengths, space) => lengths.reduce((sum, length) => sum + length + space, -space);

  function fits({ size, isStacked }, mostWidth, mostHeight) {
    const [widths, heights] = [width, height].map((measure) => outputs.map((grid) => measure(grid, size)));
    const across = isStacked ? Math.max(...widths) : total(widths, 16);
    const down = isStacked ? total(heights, 8) : Math.max(...heights);
    const whole = isWide ? Math.max(width(input, size), across) : width(input, size) + gap + across;
    const free = mostWidth - (hasOverview ? OVERVIEW_WIDTH : 0);
    const tall = isWide ? height(input, size) + down : Math.max(height(input, size), down);
    return whole <= free && (tall <= mostHeight || size === SIZES.at(-1));
  }

  const ways = SIZES.flatMap((size) => (isWide ? [false] : [true, false]).map((isStacked) => ({ size, isStacked })));
  const beside = ways.find((way) => way.size > 24 && fits(way, room - SUM_WIDTH, HEIGHT_BESIDE_SUM));
  const above = ways.find((way) => !way.isStacked && fits(way, room, HEIGHT_ABOVE_SUM - TITLE_HEIGHT * outputs.length));
  const { size, isStacked } = beside ?? above ?? { size: 28 };
  const flow = `--grids:${isWide ? "column" : "row"};--outputs:${isStacked ? "column" : "row"}`;
  return { style: `--size:${size}px;--font:${fontSize(size)}px;--gap:${gap}px;${flow}`, isBeside: Boolean(beside) };
}
