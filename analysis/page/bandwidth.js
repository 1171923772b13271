// Bandwidth by size, with a curve for each operation, and the operations that move most.

const CURVE_COLOURS =
    [COLOURS.blue, COLOURS.cause, COLOURS.green, COLOURS.purple, "#e69f00", "#56b4e9"];
const SHOWN_OPERATIONS = 8;

function byteRate(bytesPerSecond) {
  return bytesPerSecond ? `${byteSize(bytesPerSecond)}/s` : "–";
}

function operationName({operation, collective, ranks, between_nodes: isRemote}) {
  const among = collective ? `, ${counted(ranks, "rank")}` : "";
  return `${operation}${among}, ${isRemote ? "between nodes" : "within a node"}`;
}

function pointOf(row) {
  return [row.timed_bytes / row.timed, row.bus_bytes_per_s ?? row.bytes_per_s];
}

function timedRows(run) {
  return run.traffic?.bandwidth.filter((row) => row.bytes_per_s) ?? [];
}

function describeBandwidth(row) {
  return [
    operationName(row),
    `Mean size: ${byteSize(pointOf(row)[0])}`,
    `${row.collective ? "Algorithm bandwidth" : "Bandwidth"}: ${byteRate(row.bytes_per_s)}`,
    row.collective && `Bus bandwidth: ${byteRate(row.bus_bytes_per_s)}`,
    `Timed: ${row.timed.toLocaleString("en")} of ${
        counted(row.count, row.collective ? "call" : "message")}`,
  ];
}

// From the power of ten below the values to the one above; `place` gives 0 to 1.
function decades(values, mostMarks) {
  const low = Math.floor(Math.log10(Math.min(...values)) - 0.02);
  const high = Math.ceil(Math.log10(Math.max(...values)) + 0.02);
  const powers = rowsIn([low, high + 1]);
  const every = Math.ceil(powers.length / mostMarks);
  return {
    place: (value) => (Math.log10(value) - low) / (high - low),
    marks: powers.filter((_, i) => i % every === 0).map((power) => 10 ** power),
  };
}

// The runs share the axes and the colours.
function bandwidthFigure(page, run, width) {
  const all = page.runs.flatMap(timedRows).sort((a, b) => b.bytes - a.bytes);
  const names = [...new Set(all.map(operationName))].slice(0, CURVE_COLOURS.length);
  const points = all.filter((row) => names.includes(operationName(row))).map(pointOf);
  const box = {x: 84, y: 10, width: width - 110, height: 240};
  const sizes = decades(points.map(([size]) => size), box.width / 60);
  const rates = decades(points.map(([, rate]) => rate), 8);
  const xOf = (size) => box.x + sizes.place(size) * box.width;
  const yOf = (rate) => box.y + (1 - rates.place(rate)) * box.height;
  const curves = names
                     .map((name, i) => {
                       const rows = timedRows(run).filter((row) => operationName(row) === name);
                       return {
                         name,
                         colour: CURVE_COLOURS[i],
                         rows: rows.sort((a, b) => a.min_bytes - b.min_bytes)
                       };
                     })
                     .filter(({rows}) => rows.length);
  const lines = curves.map(
      ({colour, rows}) => svg("polyline", {
        points: rows.map(pointOf).map(([size, rate]) => `${xOf(size)},${yOf(rate)}`).join(" "),
        fill: "none",
        stroke: colour,
        "stroke-width": 2
      }));
  const dots = curves.flatMap(({colour, rows}) => rows.map((row) => {
    const [size, rate] = pointOf(row);
    const dot = svg("circle", {cx: xOf(size), cy: yOf(rate), r: 4.5, fill: colour});
    return withTip(dot, () => describeBandwidth(row));
  }));
  const round = (bytes) => byteSize(bytes).replace(/\.0+ /, " ");
  const levels = rates.marks.map((rate) => [yOf(rate), `${round(rate)}/s`]);
  const drawing = svg(
      "svg",
      {width, height: box.y + box.height + 40},
      rules(box, levels),
      leftAxis(box, levels, "bandwidth"),
      bottomAxis(box, sizes.marks.map((size) => [xOf(size), round(size)]), "size"),
      lines,
      dots,
  );
  return [
    html("div", {class: "figure"}, drawing),
    html("div", {class: "legend"}, curves.map(({name, colour}) => swatch(colour, name, "line"))),
  ];
}

function drawBandwidth(page, {run}, width) {
  const rows = run.traffic?.bandwidth.filter((row) => row.bytes > 0) ?? [];
  if (!rows.length) return [];
  const isTimed = timedRows(run).length > 0;
  const table = plainTable(
      ["Most bytes", "Count", "Mean size", "Bandwidth", "On the bus"],
      rows.slice(0, SHOWN_OPERATIONS)
          .map(
              (row) =>
                  [operationName(row), row.count.toLocaleString("en"),
                   byteSize(row.bytes / row.count), byteRate(row.bytes_per_s),
                   byteRate(row.bus_bytes_per_s)]));
  return [
    ...heading(
        "Bandwidth by size",
        isTimed ? "Waiting for a late partner does not count." :
                  "The trace shows no transfer's time apart from waiting and other work.",
        timedRows(run).some((row) => row.collective) &&
            "A collective's curve is its bus bandwidth."),
    ...(isTimed ? bandwidthFigure(page, run, width) : []),
    html("div", {class: "scrolls"}, table),
  ];
}
