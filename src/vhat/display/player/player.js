// Shows the frames that film.py wrote. No value is learned here. Text enters the page only as textContent.
"use strict";

const byId = (id) => document.getElementById(id);
const film = JSON.parse(byId("film").textContent);
const { layout, frames } = film;
const LAST = frames.episode.length - 1;
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#000000"];
const DASHES = ["", "7 3", "2 3"];

function draw(parent, tag, attributes = {}, text = "") {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  node.textContent = text;
  return set(node, attributes);
}

function set(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function write(parent, tag, text) {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  return node;
}

function figure(value, digits = 3) {
  if (value === null) return "–";
  const size = Math.abs(value);
  if (size >= 1e6 || (size > 0 && size < 1e-4)) return value.toExponential(1).replace(/^-/, "−");
  return String(size >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits)).replace("-", "−");
}

/** A value in a cell, rounded in keeping with the largest on the page. */
function brief(value) {
  return value === null ? "–" : figure(+value.toFixed(film.decimals), layout.size[0] >= 34 ? 3 : 2);
}

/** A function from [low, high] to [from, to], which holds what lies outside at the edge. */
function scale(low, high, from, to) {
  return (value) => from + (to - from) * Math.min(Math.max((value - low) / (high - low || 1), 0), 1);
}

function ticks(low, high, least = 0) {
  const rough = Math.max((high - low) / 5, least) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((times) => times * power >= 0.999 * rough);
  const first = Math.ceil(low / gap - 1e-9);
  return Array.from({ length: Math.floor(high / gap + 1e-9) - first + 1 }, (_, i) => (first + i) * gap);
}

function gridLines(svg, low, high, y, left, right) {
  for (const tick of ticks(low, high)) {
    draw(svg, "line", { class: "rule", x1: left, x2: right, y1: y(tick), y2: y(tick) });
    draw(svg, "text", { class: "faint right", x: left - 4, y: y(tick) }, figure(tick, 5));
  }
}

function pathThrough(points) {
  return points.map((point, i) => (point ? (points[i - 1] ? "L" : "M") + point : "")).join("");
}

/** Red below zero and blue above it, light enough for dark text. */
function shade(value) {
  if (value === null) return "#fff";
  const share = Math.min(Math.abs(value) / Math.max(-film.low, film.high), 1);
  const full = value < 0 ? [232, 124, 98] : [84, 160, 218];
  return `rgb(${full.map((part) => Math.round(250 + share * (part - 250)))})`;
}

/** The problem's own picture, with the agent on it. */
class Picture {
  constructor(svg) {
    const { width, height, size, rounding } = layout;
    set(svg, { viewBox: `0 0 ${width} ${height}` });
    this.box = ([x, y]) => ({ x: x - size[0] / 2, y: y - size[1] / 2, width: size[0], height: size[1], rx: rounding });
    for (const [x1, y1, x2, y2] of layout.roads) draw(svg, "line", { class: "road", x1, y1, x2, y2 });
    for (const place of layout.ends) draw(svg, "rect", { class: "end", ...this.box(place) });
    this.cells = layout.places.map((place) => draw(svg, "rect", { class: size[0] < 4 ? "" : "cell", ...this.box(place) }));
    this.tips = this.cells.map((cell) => draw(cell, "title"));
    this.trail = draw(svg, "path", { class: "trail" });
    const words = draw(svg, "g", { "pointer-events": "none" });
    for (const [x, y, text] of layout.captions) draw(words, "text", { class: "faint", x, y }, text);
    const hasNumbers = size[0] >= 26 && size[1] >= (film.has_actions ? 24 : 12);
    const shift = film.has_actions && hasNumbers ? 6 : 0;
    const row = (down) => layout.places.map(([x, y]) => draw(words, "text", { x, y: y + down }));
    this.numbers = hasNumbers ? row(shift) : [];
    this.marks = film.has_actions && size[0] >= 12 ? row(-shift) : [];
    this.updated = draw(svg, "rect", { class: "updated" });
    this.agent = draw(svg, "circle", { class: "agent", r: 5.5 });
  }

  paint(state, value, mark) {
    const isEnd = film.ends.includes(state);
    set(this.cells[state], { fill: isEnd ? "#c9ced5" : shade(value) });
    const truth = film.truth ? `, ${film.truth_name} ${figure(film.truth[state])}` : "";
    this.tips[state].textContent = `${film.states[state]}: ${figure(value)}${truth}`;
    if (this.numbers.length) this.numbers[state].textContent = isEnd ? "end" : brief(value);
    if (this.marks.length) this.marks[state].textContent = isEnd ? "" : mark;
  }

  /** `route` has the latest places of the agent. Those of the ends come after those of the states. */
  point(route, updated) {
    const spots = route.map((index) => {
      const place = layout.places[index] ?? layout.ends[index - layout.places.length];
      return place && [place[0] + layout.perch[0], place[1] + layout.perch[1]];
    });
    const here = spots.at(-1);
    set(this.trail, { d: pathThrough(spots) });
    set(this.agent, here ? { cx: here[0], cy: here[1], display: "inline" } : { display: "none" });
    const place = layout.places[updated];
    set(this.updated, place ? { ...this.box(place), display: "inline" } : { display: "none" });
  }
}

/** Each state's value as a dot, against a line through the true values. */
class Values {
  constructor(svg) {
    const { order } = film;
    const [left, right, bottom] = [38, 354, 104];
    const gap = (right - left) / order.length;
    this.y = scale(film.low, film.high, bottom, 8);
    this.x = [];
    order.forEach((state, rank) => (this.x[state] = left + gap * (rank + 0.5)));
    gridLines(svg, film.low, film.high, this.y, left, right);
    const longest = Math.max(...film.states.map((name) => name.length));
    const rows = Math.ceil((6 * longest) / gap);
    const caption = (x, row, text) => draw(svg, "text", { class: "faint", x, y: 115 + 12 * row }, text);
    if (rows <= 2) order.forEach((state, rank) => caption(this.x[state], rank % (rows || 1), film.states[state]));
    else caption((left + right) / 2, 0, film.order_name);
    set(svg, { viewBox: `0 0 360 ${rows === 2 ? 134 : 122}` });
    if (film.truth) {
      const known = order.filter((state) => film.truth[state] !== null);
      const points = known.map((state) => [this.x[state], this.y(film.truth[state])]);
      const lone = points.length === 1 ? "h-20h40" : "";
      draw(svg, "path", { class: "truth", d: pathThrough(points) + lone });
    }
    this.pull = draw(svg, "g");
    const r = Math.min(Math.max(gap / 3, 1.4), 4);
    this.dots = this.x.map((cx) => draw(svg, "circle", { class: "estimate", cx, r }));
  }

  paint(state, value) {
    set(this.dots[state], value === null ? { display: "none" } : { display: "inline", cy: this.y(value) });
  }

  point(update) {
    this.pull.replaceChildren();
    const x = this.x[update?.state];
    if (x === undefined || update.old === null || update.target === null) return;
    draw(this.pull, "line", { class: "pull", x1: x, x2: x, y1: this.y(update.old), y2: this.y(update.target) });
    draw(this.pull, "circle", { class: "aim", cx: x, cy: this.y(update.target), r: 4 });
  }
}

/** One method's column. */
class Lane {
  constructor(reel, index) {
    const root = byId("lanes").appendChild(byId("lane").content.firstElementChild.cloneNode(true));
    const part = (selector) => root.querySelector(selector);
    root.style.setProperty("--own", COLOURS[index]);
    part("h2").textContent = reel.name;
    part(".key").textContent = ["● estimate", film.truth && `╌ ${film.truth_name}`, "○ target"]
      .filter(Boolean)
      .join("\u2003");
    this.reel = reel;
    this.move = part(".move");
    this.update = part(".update");
    this.picture = new Picture(part(".picture"));
    this.values = new Values(part(".values"));
    this.shown = -1;
  }

  show(frame) {
    const { changes, moves, places, updates, lines } = this.reel;
    const latest = new Map();
    for (let i = frame < this.shown ? 0 : this.shown + 1; i <= frame; i++) {
      for (const change of changes[i]) latest.set(change[0], change);
    }
    for (const [state, value, mark] of latest.values()) {
      this.picture.paint(state, value, mark);
      this.values.paint(state, value);
    }
    this.shown = frame;

    let first = frame;
    const goesOn = (i) => i > 0 && !frames.skips[i] && frames.episode[i - 1] === frames.episode[i];
    while (goesOn(first) && frame - first < layout.trail) first--;
    const [state, old, target] = updates[frame] ?? [];
    this.picture.point(places.slice(first, frame + 1), state);
    this.values.point(updates[frame] && { state, old, target });
    this.move.textContent = film.texts[moves[frame]];
    this.update.classList.toggle("made", updates[frame] !== null);
    this.update.replaceChildren();
    for (const line of lines[frame]) write(this.update, "p", film.texts[line]);
  }
}

/** Every method's error, drawn up to the frame in hand. */
class Curve {
  constructor(svg) {
    this.svg = svg;
    this.keys = film.reels.map((_, i) => {
      const key = write(byId("legend"), "span", "");
      key.style.setProperty("--own", COLOURS[i]);
      return key;
    });
    this.fit();
  }

  fit() {
    const { svg } = this;
    const [left, right, bottom] = [48, Math.max(svg.clientWidth, 200) - 20, 132];
    const last = frames.progress[LAST];
    const y = scale(0, film.highest_error, bottom, 8);
    this.x = scale(0, last, left, right);
    svg.replaceChildren();
    gridLines(svg, 0, film.highest_error, y, left, right);
    for (const tick of ticks(0, last, 1)) {
      draw(svg, "text", { class: "faint", x: this.x(tick), y: bottom + 12 }, tick.toLocaleString("en"));
    }
    draw(svg, "text", { class: "faint", x: (left + right) / 2, y: bottom + 29 }, film.progress_name);
    this.past = draw(draw(svg, "clipPath", { id: "past" }), "rect", { height: bottom + 4 });
    film.reels.forEach((reel, i) => {
      const points = reel.errors.map((error, at) => error !== null && [this.x(frames.progress[at]), y(error)]);
      const line = { d: pathThrough(points), stroke: COLOURS[i], "stroke-dasharray": DASHES[Math.floor(i / 2)] };
      draw(svg, "path", { ...line, opacity: 0.15 });
      draw(svg, "path", { ...line, "clip-path": "url(#past)" });
    });
    this.cursor = draw(svg, "line", { class: "pull", y1: 4, y2: bottom });
  }

  show(frame) {
    const x = this.x(frames.progress[frame]);
    set(this.past, { width: x });
    set(this.cursor, { x1: x, x2: x });
    film.reels.forEach((reel, i) => (this.keys[i].textContent = `${reel.name}: ${figure(reel.errors[frame])}`));
  }
}

const lanes = film.reels.map((reel, index) => new Lane(reel, index));
const curve = film.highest_error === null ? null : new Curve(byId("curve"));
let current = 0;
let timer = null;

/** Boxes of text grow but do not shrink, so that the pictures keep still and in line. */
function steady(name) {
  const tallest = Math.max(...lanes.map((lane) => lane[name].getBoundingClientRect().height));
  byId("lanes").style.setProperty(`--${name}`, `${tallest}px`);
}

function show(frame) {
  current = Math.min(Math.max(frame, 0), LAST);
  for (const lane of lanes) lane.show(current);
  steady("move");
  steady("update");
  curve?.show(current);
  const place = film.texts[frames.place[current]];
  byId("place").textContent = place;
  byId("slider").value = current;
  set(byId("slider"), { "aria-valuetext": place });
  set(byId("back"), { "aria-disabled": current === 0 });
  for (const id of ["step", "skip"]) set(byId(id), { "aria-disabled": current === LAST });
  if (current === LAST) pause();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
  set(byId("place"), { "aria-live": "polite" });
}

function play() {
  pause();
  if (current === LAST) show(0);
  const perSecond = Number(byId("speed").value);
  const stride = Math.ceil(perSecond / 32);
  timer = setInterval(() => show(current + stride), (1000 * stride) / perSecond);
  byId("play").textContent = "Pause";
  set(byId("place"), { "aria-live": "off" });
}

function toggle() {
  if (timer === null) play();
  else pause();
}

function go(frame) {
  pause();
  show(frame);
}

/** The nearest frame, in a direction, that is the last of its episode. */
function episodeEnd(direction) {
  let frame = current + direction;
  while (frame > 0 && frame < LAST && frames.episode[frame] === frames.episode[frame + 1]) frame += direction;
  return frame;
}

function changeSpeed(by) {
  const speed = byId("speed");
  speed.selectedIndex = Math.min(Math.max(speed.selectedIndex + by, 0), speed.length - 1);
  if (timer !== null) play();
}

const KEYS = {
  " ": toggle,
  ArrowRight: (event) => go(event.shiftKey ? episodeEnd(1) : current + 1),
  ArrowLeft: (event) => go(event.shiftKey ? episodeEnd(-1) : current - 1),
  Home: () => go(0),
  End: () => go(LAST),
  "+": () => changeSpeed(1),
  "=": () => changeSpeed(1),
  "-": () => changeSpeed(-1),
};

document.addEventListener("keydown", (event) => {
  const isForAControl = event.key === " " && ["BUTTON", "SELECT"].includes(event.target.tagName);
  if (!KEYS[event.key] || isForAControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key](event);
});
byId("play").onclick = toggle;
byId("back").onclick = () => go(current - 1);
byId("step").onclick = () => go(current + 1);
byId("skip").onclick = () => go(episodeEnd(1));
byId("speed").onchange = () => changeSpeed(0);
byId("slider").max = LAST;
byId("slider").oninput = (event) => go(Number(event.target.value));
byId("errors").hidden = curve === null;
window.addEventListener("resize", () => {
  byId("lanes").removeAttribute("style");
  curve?.fit();
  show(current);
});
show(0);
