// Who sends to whom, and who waits for whom, as a matrix with its heaviest pairs.

const AMOUNTS = {
  bytes: {name: "Bytes", axes: ["sending", "receiving"], format: byteSize},
  messages: {name: "Messages", axes: ["sending", "receiving"], format: messageCount},
  waiting_ns: {name: "Time waited", axes: ["late", "waiting"], format: duration},
};
const LEVELS = {
  ranks: "rank",
  nodes: "node"
};
const SHOWN_PAIRS = 5;
// Amounts that differ by more than this get a logarithmic scale.
const WIDEST_LINEAR = 100;

function messageCount(count) {
  return counted(count, "message");
}

// The amounts and the levels that any of the runs has something for, and the chosen ones.
function trafficChoices(page) {
  const all = page.runs.map((run) => run.traffic).filter(Boolean);
  const amounts = Object.keys(AMOUNTS).filter((key) => all.some(({total}) => total[key] > 0));
  const levels = all.some(({nodes}) => nodes.groups.length > 1) ? Object.keys(LEVELS) : ["ranks"];
  return {amounts, levels, amount: page.amount ?? amounts[0], level: page.level ?? levels[0]};
}

// The runs share it. Short waits are noise, which a logarithmic scale would bring out.
function trafficScale(runs, level, amount) {
  const values = runs.flatMap((run) => run.traffic?.[level].cells[amount].flat() ?? []);
  const most = greatest(values, 1);
  const least = values.reduce((low, value) => (value > 0 && value < low ? value : low), most);
  if (amount === "waiting_ns" || most <= WIDEST_LINEAR * least)
    return {low: 0, most, place: (value) => value / most};
  return {low: least, most, place: (value) => Math.log(value / least) / Math.log(most / least)};
}

function groupName(level, {first, last, count}) {
  if (level === "nodes") return count > 1 ? `${first} – ${last}` : first;
  return count > 1 ? `ranks ${first}–${last}` : `rank ${first}`;
}

function describePair(level, from, to, amountOf) {
  const [sender, receiver] = [from, to].map((group) => groupName(level, group));
  const bytes = amountOf("bytes") ? ` with ${byteSize(amountOf("bytes"))}` : "";
  return [
    `From ${sender} to ${receiver}`,
    messageCount(amountOf("messages")) + bytes,
    `Waiting of ${receiver} for ${sender}: ${duration(amountOf("waiting_ns"))}`,
  ];
}

// Pairs of a position in pixels and a text, with about `room` pixels for each.
function groupMarks(groups, start, pixels, room) {
  const pitch = pixels / groups.length;
  const every = 2 ** Math.max(Math.ceil(Math.log2(room / pitch)), 0);
  return groups.map(({first}, i) => [start + (i + 0.5) * pitch, fitted(String(first), 80)])
      .filter((_, i) => i % every === 0);
}

function trafficFigure(matrix, level, amount, scale, width) {
  const {groups, cells} = matrix;
  const nameWidth = Math.min(greatest(groups.map(({first}) => widthOf(String(first)))), 80);
  const x = Math.ceil(Math.max(nameWidth + 30, 62));
  const pitch = Math.floor(Math.min(width - x - nameWidth / 2, 384) / groups.length);
  const side = Math.min(pitch, 56) * groups.length;
  const box = {x, y: 8, width: side, height: side};
  // The palest colour is kept for pairs that have nothing.
  const palest = 1 / (RISING.length - 1);
  const places = cells[amount].map(
      (row) => row.map((value) => (value > 0 ? palest + (1 - palest) * scale.place(value) : 0)));
  const [down, across] = AMOUNTS[amount].axes.map((word) => `${word} ${LEVELS[level]}`);
  const drawing = svg(
      "svg",
      {width, height: side + 48},
      svg("rect", {...box, class: "rule"}),
      leftAxis(box, groupMarks(groups, box.y, side, 20), down),
      bottomAxis(box, groupMarks(groups, box.x, side, nameWidth + 14), across),
      plotArea(
          box,
          (...place) => {
            const [to, from] = place.map((share) => Math.floor(share * groups.length));
            return describePair(level, groups[from], groups[to], (key) => cells[key][from][to]);
          }),
  );
  return html("div", {class: "figure"}, paintCells(box, places, [0, 1]), drawing);
}

function heaviestPairs({pairs}, level, amount) {
  const {name, axes, format} = AMOUNTS[amount];
  const shown = pairs.filter((pair) => pair[amount] > 0)
                    .sort((a, b) => b[amount] - a[amount])
                    .slice(0, SHOWN_PAIRS);
  const title = `Heaviest pairs: ${axes.join(" → ")} ${LEVELS[level]}`;
  const rows = shown.map((pair) => [`${pair.from} → ${pair.to}`, format(pair[amount])]);
  return shown.length > 0 && plainTable([title, name], rows);
}

function drawTraffic(page, {run}, width) {
  const {amounts, levels, amount, level} = trafficChoices(page);
  const matrix = run.traffic?.[level];
  if (!amount || !matrix?.groups.length) return [];
  const {format} = AMOUNTS[amount];
  const scale = trafficScale(page.runs, level, amount);
  const choose = (change) => () => page.change(() => Object.assign(page, change));
  const buttons = [
    amounts.map((key) => choice(AMOUNTS[key].name, key === amount, choose({amount: key}))),
    levels.length > 1 &&
        levels.map((key) => choice(`By ${LEVELS[key]}`, key === level, choose({level: key}))),
  ];
  const {total, between_nodes: remote, bandwidth} = run.traffic;
  const share = levels.length > 1 && total[amount] > 0 ?
      `, ${percent(remote[amount] / total[amount])} between nodes` :
      "";
  const perCell = matrix.groups[0].count;
  return [
    ...heading(
        "Who talks to whom", `${format(total[amount])} in all${share}.`,
        bandwidth.some((row) => row.collective) &&
            "Collectives count only for waiting, since their bytes have no known pair."),
    html("div", {class: "choices"}, buttons.map((group) => group && html("span", {}, group))),
    trafficFigure(matrix, level, amount, scale, width),
    html(
        "div",
        {class: "legend"},
        colourBar(RISING.slice(1), scale.low ? format(scale.low) : "over 0", format(scale.most)),
        swatch(RISING[0], "none"),
        scale.low > 0 && html("span", {class: "faint"}, "The scale is logarithmic."),
        perCell > 1 &&
            html("span", {class: "faint"}, `A cell sums ${perCell} by ${perCell} ${level}.`),
        ),
    heaviestPairs(matrix, level, amount),
  ];
}
