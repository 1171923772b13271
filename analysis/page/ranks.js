// Fits thousands of ranks into a few hundred pixels without averaging one away. A row is a place
// in the run's list of ranks.

const LEAST_BAND_PIXELS = 4;

// Pairs of a first row and an end.
function bandsOf([first, end], pixels) {
  const count = clamp(Math.floor(pixels / LEAST_BAND_PIXELS), 1, end - first);
  const edge = (band) => first + Math.floor((band * (end - first)) / count);
  return Array.from({length: count}, (_, band) => [edge(band), edge(band + 1)]);
}

// Of the rows that have a value; NaN is none. As in the text, of an even count it is the lower one.
function medianOf(rows, valueOf) {
  const all = new Float64Array(rows);
  for (let row = 0; row < rows; row++) all[row] = valueOf(row);
  const known = all.filter((value) => value >= 0).sort();
  return known[(known.length - 1) >> 1] ?? NaN;
}

function rowsIn([first, end]) {
  return Array.from({length: end - first}, (_, i) => first + i);
}

// For each band, the rows that may stand for it: the finding's, if it has any.
function candidatesOf(run, bands, finding) {
  const named = new Set(finding?.ranks);
  return bands.map(rowsIn).map((rows) => {
    const chosen = rows.filter((row) => named.has(run.ranks[row]));
    return chosen.length ? chosen : rows;
  });
}

// The one farthest from the median.
function oddestRow(rows, median, valueOf) {
  let [oddest, most] = [rows[0], -1];
  for (const row of rows) {
    const distance = Math.abs(valueOf(row) - median);
    if (distance > most) [oddest, most] = [row, distance];
  }
  return oddest;
}

function rankName(run, row) {
  const host = run.hosts[row] && ` (${run.hosts[row]})`;
  return `Rank ${run.ranks[row]}${host}`;
}

function bandNote(run, [first, end]) {
  return end - first > 1 && `shown for ranks ${run.ranks[first]} to ${run.ranks[end - 1]}`;
}

// Labels along an axis of bands: the finding's ranks, and round ones where there is room. Each has
// a position in pixels, a text that may be empty, and whether it is the finding's.
function rankMarks(run, bands, finding, start, pixels, room) {
  const marks = [];
  const add = (row, isNamed) => {
    const band = bands.findIndex(([first, end]) => first <= row && row < end);
    const at = start + ((band + 0.5) * pixels) / bands.length;
    const fits = !marks.some(([other, text]) => text && Math.abs(other - at) < room);
    const isNew = !marks.some(([other]) => other === at);
    if (band >= 0 && (fits || (isNamed && isNew)))
      marks.push([at, fits ? String(run.ranks[row]) : "", isNamed]);
  };
  const rows = new Map(run.ranks.map((rank, row) => [rank, row]));
  for (const rank of finding?.ranks ?? []) add(rows.get(rank), true);
  for (const [row] of ticks(bands[0][0], bands.at(-1)[1] - 1, pixels / room / 1.5, 1))
    add(row, false);
  return marks;
}
