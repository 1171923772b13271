// Ranks by time, in one layer at a time, with each rank's mean beside it.

const LAYERS = {
  blame: ["Holds others up", "How many ranks wait, then or later, because of this rank's work."],
  waiting: ["Waiting", "The share of the time in which a rank waits for another."],
  gpu_compute: ["GPU compute", "The share of the time in which a compute kernel runs."],
  copies: ["Copies", "The share of the time with a copy or fill, and no kernel."],
  mpi: ["MPI", "The share of the time in MPI or NCCL, with no other GPU work."],
  idle: ["Host code", "The share of the time in host code, with the GPU idle."],
  unrecorded: ["Not recorded", "The share of the time without records."],
};
const ZERO = "?".charCodeAt(0);
const UNKNOWN_LEVEL = 64 * 64 - 1;
const ZOOMED_ROWS = 32;

function cellOf(map, key, row, bin) {
  const layer = map.layers[key];
  if (!layer) return 0;
  const at = 2 * (row * map.bins + bin);
  const level = 64 * (layer.cells.charCodeAt(at) - ZERO) + layer.cells.charCodeAt(at + 1) - ZERO;
  return level === UNKNOWN_LEVEL ? NaN : (layer.most * level) / (UNKNOWN_LEVEL - 1);
}

function layerValue(key, value) {
  if (Number.isNaN(value)) return "not known";
  return key === "blame" ? `${value ? digits(value) : 0} ranks` : percent(value);
}

function namesRanks(run) {
  return run.findings.some((finding) => finding.ranks.length);
}

function meansOf(run, key) {
  return run.ranks.map((_, row) => {
    let [sum, count] = [0, 0];
    for (let bin = 0; bin < run.map.bins; bin++) {
      const value = cellOf(run.map, key, row, bin);
      if (value >= 0) [sum, count] = [sum + value, count + 1];
    }
    return sum / count;
  });
}

// Blame, unless others have as much: in a pipeline, behind a larger finding or on a shared GPU.
function bestLayer({run, finding}) {
  // Waiting is known only inside a watched job's window.
  if (run.map?.watched && run.map.layers.mpi) return "mpi";
  const ofCause = {
    host_work: "idle",
    gc: "idle",
    shared_core: "mpi",
    transfers: "copies",
    network: "mpi",
    io: "mpi"
  }[finding?.cause];
  const keys = [ofCause, "gpu_compute", "idle", "mpi"];
  if (run.map?.layers.blame && finding?.ranks.length) {
    const means = meansOf(run, "blame");
    const named = new Set(finding.ranks);
    const others = means.filter((_, row) => !named.has(run.ranks[row]));
    if (greatest(means) > 1.5 * greatest(others)) keys.unshift("blame");
  }
  return keys.find((key) => run.map?.layers[key]) ?? "idle";
}

// The runs share it. Without a finding it is wide, so that noise does not look like a straggler.
function scaleOf(runs, key) {
  const layers = runs.map((run) => run.map?.layers[key] ?? {least: 0, most: 0});
  const most = greatest(layers.map((layer) => layer.most), 0.01);
  if (!runs.some(namesRanks))
    return [0, Math.max(most, key === "blame" ? runs[0].ranks.length / 4 : 1)];
  return [Math.max(Math.min(most - 0.1, ...layers.map((layer) => layer.least)), 0), most];
}

// For each band, the row that stands for it in each column.
function pooled({run, finding}, bands, columns, valueOf) {
  const medians = Array.from(
      {length: columns},
      (_, column) => bands.length < run.ranks.length ?
          medianOf(run.ranks.length, (row) => valueOf(row, column)) :
          0,
  );
  return candidatesOf(run, bands, finding)
      .map(
          (rows) => medians.map(
              (median, column) => oddestRow(rows, median, (row) => valueOf(row, column))),
      );
}

function paintCells(box, values, [low, high]) {
  const [width, height] = [values[0].length, values.length];
  const style = `left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`;
  const canvas = html("canvas", {width, height, style});
  const image = new ImageData(width, height);
  const unknown = colourAt([COLOURS.unknown, COLOURS.unknown], 0);
  values.flat().forEach((value, i) => {
    image.data.set(
        [...(value >= 0 ? colourAt(RISING, (value - low) / (high - low)) : unknown), 255], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function meanBars(page, view, bands, box) {
  const {run} = view;
  const named = new Set(view.finding?.ranks);
  const key = page.layer;
  const means = meansOf(run, key);
  const rows = pooled(view, bands, 1, (row) => means[row]).flat();
  const tops = page.runs.map((each) => (each.map ? greatest(meansOf(each, key)) : 0));
  const top =
      greatest(tops, key === "blame" && !page.runs.some(namesRanks) ? means.length / 20 : 0);
  const height = box.height / bands.length;
  const bars = rows.map(
      (row, band) => svg("rect", {
        x: box.x,
        y: box.y + (band + 0.1) * height,
        width: (means[row] / top) * box.width || 0,
        height: 0.8 * height,
        fill: named.has(run.ranks[row]) ? COLOURS.cause : COLOURS.grey,
      }),
  );
  const describe = (_, y) => {
    const band = Math.floor(y * bands.length);
    const value = `${LAYERS[key][0]}, on average: ${layerValue(key, means[rows[band]])}`;
    return [rankName(run, rows[band]), bandNote(run, bands[band]), value];
  };
  const marks = [[box.x, "0"], [box.x + box.width, layerValue(key, top).replace(" ranks", "")]];
  return [...bars, ...bottomAxis(box, marks, "mean"), plotArea(box, describe)];
}

function describeCell(run, band, row, bin) {
  const [start, end] = run.map.time;
  const length = (end - start) / run.map.bins;
  const edges = [bin, bin + 1].map((edge) => moment(start + edge * length, length));
  const values =
      Object.keys(LAYERS)
          .filter((key) => run.map.layers[key])
          .map((key) => `${LAYERS[key][0]}: ${layerValue(key, cellOf(run.map, key, row, bin))}`);
  return [rankName(run, row), bandNote(run, band), edges.join(" to "), ...values];
}

function layerChoices(page, view) {
  const keys = Object.keys(LAYERS).filter((key) => page.runs.some((run) => run.map?.layers[key]));
  const buttons = keys.map(
      (key) =>
          choice(LAYERS[key][0], key === page.layer, () => page.change(() => (page.layer = key))),
  );
  const back =
      view.rows && choice("← All ranks", false, () => page.change(() => (view.rows = null)));
  return html("div", {class: "choices"}, buttons, back);
}

function drawHeatMap(page, view, width) {
  const {run, finding} = view;
  const {map} = run;
  if (!map) return [];
  const key = page.layer;
  const shown = view.rows ?? [0, run.ranks.length];
  const height = clamp(40 * (shown[1] - shown[0]), 80, (shown[1] - shown[0]) > 8 ? 256 : 160);
  const box = {x: 62, y: 8, width: width - 150, height};
  const bands = bandsOf(shown, height);
  const rows = pooled(view, bands, map.bins, (row, bin) => cellOf(map, key, row, bin));
  const values = rows.map((band) => band.map((row, bin) => cellOf(map, key, row, bin)));
  const scale = scaleOf(page.runs, key);

  const cellAt = (x, y) => [Math.floor(y * bands.length), Math.floor(x * map.bins)];
  const area = plotArea(box, (x, y) => {
    const [band, bin] = cellAt(x, y);
    return describeCell(run, bands[band], rows[band][bin], bin);
  });
  const isPooled = bands.length < shown[1] - shown[0];
  if (isPooled) {
    area.classList.add("zooms");
    area.onclick = (event) => {
      const [band, bin] = cellAt(...placeIn(area, event));
      const first = clamp(rows[band][bin] - ZOOMED_ROWS / 2, 0, run.ranks.length - ZOOMED_ROWS);
      page.change(() => (view.rows = [first, first + ZOOMED_ROWS]));
    };
  }

  const marks = rankMarks(run, bands, finding, box.y, height, 14);
  const pointers = marks.filter(([, , isNamed]) => isNamed)
                       .flatMap(
                           ([y, text]) =>
                               [svg("path", {class: "marked", d: `M${box.x - 1},${y}l-7,-4v8z`}),
                                label(box.x - 10, y, text, "end", "marked"),
  ]);
  const side = {...box, x: box.x + box.width + 16, width: 52};
  const drawing = svg(
      "svg",
      {width, height: height + 48},
      svg("rect", {...box, class: "rule"}),
      leftAxis(box, marks.filter(([, , isNamed]) => !isNamed), "rank"),
      pointers,
      timeAxis(box, ...map.time, "in the run"),
      area,
      meanBars(page, view, bands, side),
  );
  const leftOut = map.run[1] - map.run[0] - (map.time[1] - map.time[0]);
  const notes = [
    isPooled &&
        `A row shows the most unusual of about ${
            Math.round(run.ranks.length / bands.length)} ranks; click to zoom.`,
    leftOut > 0 && `${duration(leftOut)} of start-up and wind-down are left out.`,
  ];
  return [
    ...heading("Ranks over time", LAYERS[key][1]),
    layerChoices(page, view),
    html("div", {class: "figure"}, paintCells(box, values, scale), drawing),
    html(
        "div",
        {class: "legend"},
        colourBar(RISING, ...scale.map((value) => layerValue(key, value))),
        values.flat().some(Number.isNaN) && swatch(COLOURS.unknown, "not known"),
        html("span", {class: "faint"}, notes.filter(Boolean).join(" ")),
        ),
  ];
}
