// A finding's timeline: the late rank above one that waits, with the critical path.

const LOOKS = {
  cause: {fill: COLOURS.cause, dark: true},
  kernel: {fill: COLOURS.blue, dark: true, name: "kernel"},
  copy: {fill: COLOURS.green, dark: true, name: "copy"},
  host: {fill: "#d3d8de", name: "host code"},
  cuda: {fill: "#59636e", dark: true, name: "CUDA call"},
  blocked: {fill: "#cfe8f8", name: "host waits for its GPU"},
  mpi: {fill: COLOURS.purple, name: "communication"},
  waiting: {fill: COLOURS.yellow, name: "waits for another rank"},
  queue: {fill: "#f8f2b4", name: "another rank has the GPU"},
  unrecorded: {fill: "#f0f2f4", name: "not recorded"},
  latency: {fill: "transparent"},
};
const CAUSES = {
  more_work: "small kernels",
  slower_gpu: "kernels",
  shared_gpu: "another rank has the GPU",
  host_work: "host code, GPU idle",
  transfers: "copies, paging or allocation",
  network: "messages on their way",
  stage: "work",
  moving: "work",
  io: "file access",
  gc: "host code, GPU idle",
  shared_core: "calls that wait for a core",
};
const LANE_NAMES = ["host", "other threads", "", "", "GPU", "", "", "", ""];
const LANE_PIXELS = 26;

function barsOf(scene) {
  return scene.bars.map(
      ([side, lane, start, length, longest, look, text, pieces, awaited, critical, cause]) => ({
        side,
        lane,
        start,
        length: pieces > 1 ? length : longest,  // of which other work may hide the beginning
        look,
        pieces,
        awaited,
        critical,
        end: start + length,
        text: scene.labels[text],
        style: LOOKS[cause ? "cause" : look],
      }));
}

function barTitle({look, text, awaited}) {
  if (look === "waiting") return `waits for rank ${awaited} in ${text}`;
  if (look === "queue") return `queues behind rank ${awaited} with ${text}`;
  if (look === "blocked") return `waits for its GPU in ${text}`;
  return look === "latency" ? `launch of ${text}` : text;
}

// The longest wording that fits.
function barCaption(bar, isCut, pixels) {
  const title = barTitle(bar).replace(/^kernel /, "");
  const brief = title.replace(/ \(.*\)$/, "");
  const bare = bar.look === "kernel" ? brief : brief.replace(/ (in|with|before) .*/, "");
  const timed = isCut ? [] : [title, brief, bare].map((text) => `${text}, ${duration(bar.length)}`);
  const curt = bar.awaited < 0 ? [] : [bare.replace("rank ", ""), bare.split(" ")[0]];
  const wordings = [...timed, bare, ...curt];
  const whole = wordings.find((text) => widthOf(text) <= pixels);
  return whole ?? (bar.look === "kernel" && pixels > 70 ? fitted(bare, pixels) : "");
}

function drawBar(scene, bar, y, place) {
  const [x, width] = [place(bar.start), Math.max(place(bar.end) - place(bar.start), 0.6)];
  const box = {x, y, width: width > 4 ? width - 0.7 : width, height: LANE_PIXELS - 5};
  const isCut = bar.start === 0 || bar.end === scene.length;
  const describe = () =>
      [bar.pieces > 1 ? `${bar.pieces} short events; the longest: ${barTitle(bar)}` : barTitle(bar),
       `${duration(bar.length)}${isCut ? " inside the picture" : ""}, from ${
           moment(scene.start + bar.end - bar.length, scene.length / 100)}`,
       bar.critical && "On the critical path",
  ];
  const caption = width > 24 && bar.look !== "latency" && barCaption(bar, isCut, width - 6);
  return [
    withTip(svg("rect", {...box, fill: bar.style.fill, class: "bar"}), describe),
    caption && label(x + 4, y + 10, caption, "start", bar.style.dark ? "on-dark" : "on-light"),
  ];
}

// Where the path is on neither rank, it runs between the two.
function drawPath(scene, bars, yOf, elsewhere, place) {
  const grain = scene.length / 200;
  const legs = [];
  let reached = 0;
  for (const bar of bars.filter((each) => each.critical).sort((a, b) => a.start - b.start)) {
    if (bar.start > reached + grain) legs.push([reached, bar.start, elsewhere]);
    legs.push([bar.start, bar.end, yOf(bar) + LANE_PIXELS - 4]);
    reached = Math.max(reached, bar.end);
  }
  if (scene.length > reached + grain) legs.push([reached, scene.length, elsewhere]);
  const along = legs.map(([start, end, y]) => `M${place(start)},${y}H${place(end)}`);
  const across = legs.slice(1).map(
      ([start, , y], i) => `M${place(legs[i][1])},${legs[i][2]}L${place(start)},${y}`);
  return [
    svg("path", {class: "path", d: along.join("")}),
    svg("path", {class: "path link", d: across.join("")}),
    legs.some(([, , y]) => y === elsewhere) && label(place(0) - 8, elsewhere, "other ranks", "end"),
  ];
}

// Each side has its name, and below that the lanes that it uses.
function layOut(scene, bars, roles, x) {
  const lanes = new Map();
  const names = [];
  let [y, elsewhere] = [0, 0];
  scene.ranks.forEach((rank, side) => {
    if (rank < 0) return;
    names.push(label(
        x, y + 9, `Rank ${rank}${roles[side]}`, "start", side || !roles[0] ? "strong" : "marked"));
    y += 20;
    LANE_NAMES.forEach((name, lane) => {
      if (!bars.some((bar) => bar.side === side && bar.lane === lane)) return;
      lanes.set(`${side} ${lane}`, y);
      names.push(label(x - 8, y + 10, name, "end"));
      y += LANE_PIXELS;
    });
    if (side === 0) [elsewhere, y] = [y + 8, y + 14];
  });
  return {names, elsewhere, height: y + 4, yOf: (bar) => lanes.get(`${bar.side} ${bar.lane}`)};
}

function drawScene(page, {run, finding}, width) {
  const scene = finding?.scene;
  if (!scene?.length) return [];
  const bars = barsOf(scene);
  const isNamed = finding.ranks.length > 0;
  const roles =
      isNamed ? [", which is late", scene.waits ? ", which waits" : ", for comparison"] : ["", ""];
  const {names, elsewhere, height, yOf} = layOut(scene, bars, roles, 96);
  const box = {x: 96, y: 0, width: width - 112, height};
  const place = (time) => box.x + (time / scene.length) * box.width;
  const drawing = svg(
      "svg",
      {width, height: height + 40},
      bars.flatMap((bar) => drawBar(scene, bar, yOf(bar), place)),
      drawPath(scene, bars, yOf, elsewhere, place),
      names,
      timeAxis(box, 0, scene.length, `since ${moment(scene.start, scene.length / 100)}`),
  );
  const used = Object.values(LOOKS).filter(
      (style) => style !== LOOKS.latency && bars.some((bar) => bar.style === style));
  const steps = stepsOf(run).find((each) => each.first === scene.step);
  const when = steps?.count > 1 ? `among steps ${steps.first} to ${steps.first + steps.count - 1}` :
                                  `near step ${scene.step}`;
  const number = run.findings.indexOf(finding) + 1;
  return [
    ...heading(
        `Timeline of finding ${number}`, steps && `A typical case, ${when}.`,
        "The critical path is the chain of work that decides the run's length."),
    html("div", {class: "figure"}, drawing),
    html(
        "div", {class: "legend"},
        used.map(
            (style) => swatch(style.fill, style.name ?? finding.label ?? CAUSES[finding.cause])),
        swatch("#000", "critical path", "line")),
  ];
}
