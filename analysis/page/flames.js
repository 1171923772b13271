// The late rank's host code as a flame graph, coloured by what it has more of than its peers.

const FLAME_PITCH = 19;

// Callers come before their callees.
function flameBoxes({boxes}) {
  const byNumber = new Map();
  for (const [number, callerNumber, name, place, late, peers] of boxes) {
    const caller = byNumber.get(callerNumber);
    const start = caller ? caller.start + caller.used : 0;
    if (caller) caller.used += late;
    byNumber.set(
        number, {name, place, late, peers, start, used: 0, depth: caller ? caller.depth + 1 : 0});
  }
  return [...byNumber.values()];
}

function drawFlames(page, {finding}, width) {
  if (!finding?.flames?.boxes.length) return [];
  const {rank, peers} = finding.flames;
  const boxes = flameBoxes(finding.flames);
  const scale = width / boxes[0].late;
  const marks = boxes.flatMap((box) => {
    const [x, y, pixels] = [box.start * scale, box.depth * FLAME_PITCH, box.late * scale];
    const more = peers ? (box.late - box.peers) / Math.max(box.late, box.peers) : 0;
    const fill = `rgb(${colourAt(DIVERGING, 0.5 + 0.4 * more)})`;
    const tip = () =>
        [box.name, box.place, `Rank ${rank}: ${duration(box.late)}`,
         peers && `A peer: ${duration(box.peers)}`];
    const name = fitted(box.name, pixels - 8);
    return [
      withTip(
          svg("rect", {
            x,
            y,
            width: Math.max(pixels - 1, 0.6),
            height: FLAME_PITCH - 1,
            fill,
            stroke: COLOURS.unknown,
            "stroke-width": 0.5
          }),
          tip),
      widthOf(name) + 6 < pixels && label(x + 4, y + FLAME_PITCH / 2 - 1, name, "start", "strong"),
    ];
  });
  const height = FLAME_PITCH * (greatest(boxes.map((box) => box.depth)) + 1);
  return [
    ...heading(
        `Host code of rank ${rank}`,
        "Each function lies under its caller, and is as wide as its time where the rank is late.",
        peers && `The colour compares that with the mean of ${counted(peers, "peer")}.`),
    html("div", {class: "figure"}, svg("svg", {width, height}, marks)),
    peers && html("div", {class: "legend"}, colourBar(DIVERGING, "less than its peers", "more")),
  ];
}
