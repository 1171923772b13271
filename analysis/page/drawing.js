// Elements, numbers, colours, axes and the tooltip. All text goes in as text nodes.

// Okabe and Ito's colours, which people with any common colour blindness tell apart.
const COLOURS = {
  cause: "#d55e00",
  blue: "#0072b2",
  green: "#009e73",
  yellow: "#f0e442",
  purple: "#cc79a7",
  grey: "#9aa3ad",
  unknown: "#c9ced4",
};

// Its lightness falls all the way, so it reads in grey too.
const RISING = ["#fffdf2", "#fbdc8e", "#f0924a", "#c2405c", "#6b1f73", "#1a0f3d"];
const DIVERGING = [COLOURS.blue, "#f4f4f2", COLOURS.cause];

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (typeof value === "function")
      element[name] = value;
    else if (value !== false)
      element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function label(x, y, text, anchor = "start", style = "") {
  return svg("text", {x, y: y + 4, "text-anchor": anchor, class: style}, text);
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, style = "") {
  ruler.font = `${style === "strong" ? 600 : 400} 12px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// The text, without as much of its middle as it takes.
function fitted(text, pixels, style = "") {
  const letters = [...text];
  let shown = text;
  for (let kept = letters.length - 1; kept > 4 && widthOf(shown, style) > pixels; kept--) {
    const head = Math.floor(0.4 * kept);
    shown = [...letters.slice(0, head), "…", ...letters.slice(head - kept)].join("");
  }
  return shown;
}

function unitOf(ns) {
  const units = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]];
  return units.find(([size]) => Math.abs(ns) >= 0.9995 * size) ?? [1, "ns"];
}

function digits(value) {
  return value.toFixed(Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2);
}

function duration(ns) {
  const [size, unit] = unitOf(ns);
  return ns === 0 ? "0" : `${size === 1 ? Math.round(ns) : digits(ns / size)} ${unit}`;
}

function byteSize(bytes) {
  const units = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"]];
  const [size, unit] = units.find(([size]) => bytes >= 0.9995 * size) ?? [1, "B"];
  return `${size === 1 ? Math.round(bytes) : digits(bytes / size)} ${unit}`;
}

// A time of the run, exact to about `grain`.
function moment(ns, grain) {
  return `${(ns / 1e9).toFixed(clamp(Math.ceil(-Math.log10(grain / 1e9)) + 1, 0, 9))} s`;
}

function percent(share) {
  return `${(100 * share).toFixed(Math.abs(share) < 0.0995 && share ? 1 : 0)}%`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

function greatest(values, least = 0) {
  return values.reduce((most, value) => (value > most ? value : most), least);
}

// Red, green and blue at a position from 0 to 1.
function colourAt(stops, position) {
  const at = clamp(position, 0, 1) * (stops.length - 1);
  const first = Math.min(Math.floor(at), stops.length - 2);
  const channel = (stop, i) => parseInt(stops[stop].slice(1 + 2 * i, 3 + 2 * i), 16);
  return [0, 1, 2].map(
      (i) => Math.round(
          channel(first, i) + (channel(first + 1, i) - channel(first, i)) * (at - first)),
  );
}

function swatch(colour, text, shape = "") {
  return html("span", {}, html("i", {class: shape, style: `background: ${colour}`}), text);
}

function colourBar(stops, low, high) {
  return html("span", {}, low, swatch(`linear-gradient(to right, ${stops})`, high, "scale"));
}

// About `wanted` round values in the range, each with its text.
function ticks(low, high, wanted, leastStep = 0) {
  const rough = Math.max((high - low) / Math.max(wanted, 1), leastStep, 1e-9);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.999 * rough);
  const decimals = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 12);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  const values = Array.from({length: clamp(count, 0, 50)}, (_, i) => (first + i) * step);
  return values.map((value) => [value, value.toFixed(decimals)]);
}

// `marks` are pairs of a position in pixels and a text.
function bottomAxis(box, marks, title) {
  const y = box.y + box.height;
  return [
    svg("path", {class: "rule", d: `M${box.x},${y + 0.5}h${box.width}`}),
    ...marks.flatMap(
        ([x, text]) =>
            [svg("path", {class: "rule", d: `M${x},${y}v5`}),
             label(x, y + 13, text, "middle"),
  ]),
    label(box.x + box.width / 2, y + 30, title, "middle", "axis"),
  ];
}

function leftAxis(box, marks, title) {
  const name = label(0, 0, title, "middle", "axis");
  name.setAttribute("transform", `translate(8,${box.y + box.height / 2}) rotate(-90)`);
  return [...marks.map(([y, text]) => label(box.x - 9, y, text, "end")), name];
}

function timeAxis(box, start, end, origin) {
  const [size, unit] = unitOf(end);
  const place = (value) => box.x + ((value * size - start) / (end - start)) * box.width;
  const marks = ticks(start / size, end / size, box.width / 75);
  return bottomAxis(
      box, marks.map(([value, text]) => [place(value), text]), `time (${unit}) ${origin}`);
}

// `describe` gets the pointer's place in the element, from 0 to 1, and returns the lines.
function withTip(element, describe) {
  const tip = document.getElementById("tip");
  element.onpointermove = element.onpointerdown = (event) => {
    tip.textContent = describe(...placeIn(element, event)).filter(Boolean).join("\n");
    tip.hidden = false;
    const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.max(event.clientY + (fitsBelow ? 18 : -8 - tip.offsetHeight), 0)}px`;
  };
  element.onpointerleave = () => (tip.hidden = true);
  return element;
}

function placeIn(element, event) {
  const {left, top, width, height} = element.getBoundingClientRect();
  const places = [(event.clientX - left) / width, (event.clientY - top) / height];
  return places.map((place) => clamp(place, 0, 0.999999));
}

function plotArea(box, describe) {
  return withTip(svg("rect", {...box, fill: "transparent", class: "area"}), describe);
}

function heading(title, ...notes) {
  return [html("h2", {}, title), html("p", {class: "faint"}, notes.filter(Boolean).join(" "))];
}

// A cell may be an element.
function plainTable(titles, rows) {
  const cells = (tag, row) => html("tr", {}, row.map((cell) => html(tag, {}, cell)));
  return html("table", {}, cells("th", titles), rows.map((row) => cells("td", row)));
}

function choice(text, isChosen, choose) {
  return html("button", {"aria-pressed": String(isChosen), onclick: choose}, text);
}

// A line across the box at each mark of the left axis.
function rules(box, levels) {
  return levels.map(
      ([y]) => svg("path", {class: "rule", d: `M${box.x},${Math.round(y) + 0.5}h${box.width}`}));
}
