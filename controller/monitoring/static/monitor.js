// The live page: polls the monitor, and shows what it says. Its HTML comes escaped, from markup.py.

const POLL_MS = 200;
const TIMEOUT_MS = 2000;
// The scene plays this far behind the newest tick, so that it moves smoothly between polls.
const BEHIND_S = 0.35;
const NO_MONITOR = {
  level: "stale",
  title: "The monitor does not answer",
  verdict: `<div class="verdict stale"><h2>The monitor does not answer</h2><p>These figures are from before that.</p>
    <p class=next>Next: start it again with <code>upright monitor --web</code>.</p></div>`,
};

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
let view = null;
let charts = null;
const playing = { t: 0, atMs: 0, drawn: null };

function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// Only what has changed is rewritten, so that text can be selected.
function fill(id, rows) {
  const body = byId(id);
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((texts, at) => {
    const row = body.rows[at] ?? body.insertRow();
    texts.forEach((text, column) => {
      const cell = row.cells[column] ?? row.insertCell();
      if (cell.textContent !== text) cell.textContent = text;
    });
  });
}

// A card with nothing to say is hidden.
function put(id, html) {
  const element = byId(id);
  if (element.written === html) return;
  element.innerHTML = element.written = html;
  element.closest("section")?.toggleAttribute("hidden", !html);
}

function announce({ level, title, verdict }) {
  put("verdict", verdict);
  main.className = level === "stale" || level === "ended" ? "stale" : "";
  document.title = `${level === "bad" ? "⚠ " : ""}${title} · upright`;
}

// A refitted profile has other limits, and a new run may have another plant.
function buildCharts(key) {
  charts?.all.forEach((draw) => draw.remove());
  byId("traces").replaceChildren();
  const budget = view.profile.period_s * 1e6;
  const step = { column: "step_us", label: "step time", unit: "µs", logY: true, ceiling: budget, floor: budget / 100 };
  const traces = [...view.channels, step].map((channel) => {
    const card = add(byId("traces"), "section");
    const heading = add(card, "h2");
    const element = Object.assign(add(card, "div"), { className: "chart" });
    const columns = [channel.column, ...(channel.label === "cart" ? ["target"] : [])];
    return { channel, columns, heading, draw: chart(element, { ...channel, labels: columns, live: true, height: 120 }) };
  });
  const axes = { logX: true, logY: true, steps: true, live: true, height: 150, budget };
  const histogram = chart(byId("histogram"), { ...axes, labels: ["", ""] });
  charts = { key, traces, histogram, all: [histogram, ...traces.map(({ draw }) => draw)] };
  Object.assign(playing, { t: -Infinity, drawn: null });
}

function reading(value, unit) {
  if (value == null) return "no sample";
  const digits = { m: 3, µs: 0 }[unit] ?? 2;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  return `${value.toLocaleString("en", options)}${unit === "°" ? "" : " "}${unit}`;
}

function show() {
  announce(view);
  main.hidden = !view.profile;
  if (main.hidden) return;
  const key = JSON.stringify([view.run, view.profile]);
  if (charts?.key !== key) buildCharts(key);
  const micros = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
  const timings = Object.entries(view.timings);
  fill("facts", view.facts);
  fill("timings", [
    ["", ...Object.keys(timings[0][1])],
    ...timings.map(([label, values]) => [label, ...Object.values(values).map(micros)]),
  ]);
  for (const id of ["events", "shares", "trials"]) put(id, view[id]);
  byId("curve").closest("section").hidden = !view.curve;
  if (view.curve) {
    if (!charts.curve) charts.all.push((charts.curve = chart(byId("curve"), view.curve)));
    charts.curve(view.curve.x, view.curve.ys);
  }
  charts.histogram(...view.histogram);
  const missed = view.marks.missed?.at(-1)?.[1] > view.trace.t.at(-1);
  for (const { channel, columns, heading, draw } of charts.traces) {
    const now = reading(view.trace[channel.column].at(-1), channel.unit);
    heading.textContent = `${channel.label}: ${channel.logY && missed ? "missed" : now}`;
    draw(view.trace.t, columns.map((column) => view.trace[column]), view.marks);
  }
}

async function poll() {
  try {
    view = await (await fetch("view.json", { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
    show();
  } catch {
    announce(NO_MONITOR);
  }
  setTimeout(poll, POLL_MS);
}

function animate(nowMs) {
  requestAnimationFrame(animate);
  const times = view?.trace?.t;
  if (!times) return;
  const newest = times.at(-1) ?? 0;
  playing.t = Math.min(newest, playing.t + (nowMs - playing.atMs) / 1e3);
  playing.atMs = nowMs;
  if (playing.t < newest - 2 * BEHIND_S) playing.t = newest - BEHIND_S;
  const at = Math.max(0, times.findLastIndex((t) => t <= playing.t));
  const frame = `${times[at]} ${innerWidth}`;
  if (frame === playing.drawn) return;
  playing.drawn = frame;
  const now = Object.entries(view.trace).map(([name, values]) => [name, values[at]]);
  drawScene(byId("scene"), view.profile, Object.fromEntries(now));
}

DARK.addEventListener("change", () => (playing.drawn = null));
poll();
requestAnimationFrame(animate);
