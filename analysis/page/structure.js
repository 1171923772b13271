// The job's roles and phases, and a step of its pipeline.

const PASSES = [
  {fill: COLOURS.grey, name: "other work"},
  {fill: COLOURS.blue, name: "forward", letter: "F"},
  {fill: COLOURS.green, name: "backward", letter: "B"},
  {fill: "#008692", name: "forward and backward"},
];
const [FORWARD, BACKWARD] = [1, 2];
const MOST_ROLES = 16;

function hasRoles(run) {
  return run.roles.length > 1;
}

// "0-3, 8 and 12 more"
function rankRanges(ranks) {
  const pieces = [];
  for (const rank of ranks)
    if (pieces.at(-1)?.[1] === rank - 1)
      pieces.at(-1)[1] = rank;
    else
      pieces.push([rank, rank]);
  const shown = pieces.slice(0, 4);
  const more = ranks.length - shown.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  const text = shown.map(([first, last]) => (first < last ? `${first}–${last}` : first)).join(", ");
  return more ? `${text} and ${more} more` : text;
}

// Each row has a name, a note, a time, the part of that to mark, and lines for its tooltip.
function barChart(rows, width) {
  const top = greatest(rows.map((row) => row.time), 1);
  const box = {x: 0.45 * width, width: 0.55 * width - 70};
  const marks = rows.flatMap(({name, note, time, marked, tip}, i) => {
    const bar = (length, fill) =>
        svg("rect", {x: box.x, y: 22 * i + 3, width: (length / top) * box.width, height: 15, fill});
    return [
      label(
          box.x - 8, 22 * i + 10, fitted(note ? `${name} (${note})` : name, box.x - 10, "strong"),
          "end", "strong"),
      withTip(
          svg("g", {}, bar(time, COLOURS.grey), bar(Math.min(marked, time), COLOURS.cause)),
          () => tip),
      label(box.x + (time / top) * box.width + 6, 22 * i + 10, duration(time)),
    ];
  });
  return html("div", {class: "figure"}, svg("svg", {width, height: 22 * rows.length + 4}, marks));
}

function drawRoles(page, {run, finding}, width) {
  if (!hasRoles(run)) return [];
  const heavy = new Set(finding?.cause === "stage" ? finding.ranks : []);
  const shown = run.roles.filter((role, i) => i < MOST_ROLES || heavy.has(role.ranks[0]));
  const rows =
      shown.map(({name, ranks, work_ns: time}) => ({
                  name,
                  note: rankRanges(ranks),
                  time,
                  marked: heavy.has(ranks[0]) ? time : 0,
                  tip: [name, `Ranks: ${rankRanges(ranks)}`, `Work of each: ${duration(time)}`],
                }));
  return [
    ...heading(
        "Roles", "The mean work of the ranks that do the same job.",
        shown.length < run.roles.length && `${run.roles.length - shown.length} more are left out.`),
    barChart(rows, width),
  ];
}

function drawPhases(page, {run}, width) {
  if (run.phases.length < 2) return [];
  const rows = run.phases.map(
      ({name, steps, visits, start_ns: start, time_ns: time, imbalance_ns: marked}) => ({
        name,
        note: steps && `${steps} steps`,
        time,
        marked,
        tip: [
          name, `${duration(time)} in all, from ${moment(start, time / 100)}`,
          visits > 1 && `It comes ${visits} times`, `Imbalance: ${duration(marked)}`
        ],
      }));
  return [
    ...heading("Phases", "The parts of the run, in the order of their starts."),
    barChart(rows, width),
    html(
        "div", {class: "legend"}, swatch(COLOURS.cause, "imbalance"),
        swatch(COLOURS.grey, "the rest")),
  ];
}

// A stage does each pass for one microbatch after another.
function blocksOf(schedule) {
  const counts = schedule.ranks.map(() => ({[FORWARD]: 0, [BACKWARD]: 0}));
  return schedule.blocks.map(([stage, pass, start, end]) => {
    const order = stage === 0 ? [BACKWARD, FORWARD] : [FORWARD, BACKWARD];
    const parts = order.filter((each) => pass & each)
                      .map((each) => `${PASSES[each].letter}${++counts[stage][each]}`);
    return {stage, start, end, style: PASSES[pass], text: parts.join(" ")};
  });
}

function drawPipeline(page, {run, finding}, width) {
  if (!run.schedule) return [];
  const {ranks, step} = run.schedule;
  const blocks = blocksOf(run.schedule);
  const start = blocks.reduce((least, block) => Math.min(least, block.start), Infinity);
  const length = greatest(blocks.map((block) => block.end - start), 1);
  const pitch = clamp(Math.floor(400 / ranks.length), 12, 26);
  const box = {x: 130, y: 0, width: width - 146, height: pitch * ranks.length};
  const bars = blocks.flatMap(({stage, start: from, end, style, text}) => {
    const [x, pixels] =
        [box.x + ((from - start) / length) * box.width, ((end - from) / length) * box.width];
    const tip = () => [`Stage ${stage}: ${style.name} ${text}`, duration(end - from)];
    return [
      withTip(
          svg("rect", {
            x,
            y: pitch * stage,
            width: Math.max(pixels - 1, 0.6),
            height: pitch - 3,
            fill: style.fill
          }),
          tip),
      widthOf(text) + 4 < pixels &&
          label(x + pixels / 2, pitch * (stage + 0.5) - 2, text, "middle", "on-dark"),
    ];
  });
  const names = ranks.map(
      (rank, stage) => label(
          box.x - 8, pitch * (stage + 0.5) - 2, `stage ${stage}, rank ${rank}`, "end",
          finding?.ranks.includes(rank) ? "marked" : ""));
  return [
    ...heading(
        "The pipeline", `One pipeline in step ${step}.`,
        "The numbers count microbatches, and in the gaps a stage waits."),
    html(
        "div", {class: "figure"},
        svg("svg", {width, height: box.height + 40}, bars, names,
            timeAxis(box, 0, length, `since ${moment(start, length / 100)}`))),
    html(
        "div", {class: "legend"},
        PASSES.filter((style) => blocks.some((block) => block.style === style))
            .map((style) => swatch(style.fill, style.name))),
  ];
}
