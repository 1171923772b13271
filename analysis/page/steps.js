// Each step's imbalance, and whose it is.

// An entry of the series may sum several steps; these are means over them.
function stepsOf(run) {
  const series = run.steps?.series ?? [];
  return series.map(([length, imbalance, slowest], i) => {
    const before = i * run.steps.per_entry;
    const count = Math.min(run.steps.per_entry, run.steps.count - before);
    const first = run.steps.first + before;
    return {first, count, imbalance: imbalance / count, length: length / count, slowest};
  });
}

function describeStep({first, count, imbalance, length, slowest}) {
  return [
    count > 1 ? `Steps ${first} to ${first + count - 1}, on average` : `Step ${first}`,
    `Imbalance: ${duration(imbalance)}`,
    `Length: ${duration(length)}`,
    `Busiest: rank ${slowest}`,
  ];
}

function drawSteps(page, {run, finding}, width) {
  const steps = stepsOf(run);
  if (!steps.length) return heading("Imbalance by step", "No repeating steps were found.");
  // The floor keeps noise from looking like imbalance.
  const heights =
      page.runs.flatMap(stepsOf).map((step) => Math.max(step.imbalance, step.length / 20));
  const top = greatest(heights, 1);
  const box = {x: 62, y: 10, width: width - 78, height: 130};
  const bands = bandsOf([0, steps.length], 2 * box.width);
  const shown = bands.map((band) => steps[oddestRow(rowsIn(band), 0, (i) => steps[i].imbalance)]);
  const named = new Set(finding?.ranks);
  const pitch = box.width / bands.length;
  const bars = shown.map((step, i) => {
    const height = (Math.max(step.imbalance, 0) / top) * box.height;
    const fill = named.has(step.slowest) ? COLOURS.cause : COLOURS.grey;
    return svg("rect", {
      x: box.x + i * pitch,
      y: box.y + box.height - height,
      width: pitch - (pitch > 4),
      height,
      fill,
      "shape-rendering": "crispEdges"
    });
  });
  const [size, unit] = unitOf(top);
  const levels =
      ticks(0, top / size, 4).map(([
                                    value, text
                                  ]) => [box.y + box.height * (1 - (value * size) / top), text]);
  const first = steps[0].first;
  const marks = ticks(first, first + run.steps.count - 1, box.width / 60, 1)
                    .map(
                        ([step, text]) =>
                            [box.x + ((step - first + 0.5) / run.steps.count) * box.width,
                             text,
  ]);
  const drawing = svg(
      "svg",
      {width, height: box.y + box.height + 40},
      rules(box, levels),
      bars,
      leftAxis(box, levels, `imbalance (${unit})`),
      bottomAxis(box, marks, "step"),
      plotArea(box, (x) => describeStep(shown[Math.floor(x * shown.length)])),
  );
  const whose = named.size > 1 ? "a rank of the finding" : `rank ${finding?.ranks[0]}`;
  return [
    ...heading(
        "Imbalance by step", "The busiest rank's work, less the mean.",
        `A step takes ${duration(run.steps.steady_ns / run.steps.count)}.`,
        bands.length < steps.length && "A bar shows the worst of its steps."),
    html("div", {class: "figure"}, drawing),
    named.size > 0 &&
        html(
            "div", {class: "legend"}, swatch(COLOURS.cause, `${whose} is the busiest`),
            swatch(COLOURS.grey, "another is")),
  ];
}
