// Charts in one style, for the live page and the report.

const DARK = matchMedia("(prefers-color-scheme: dark)");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function shortNumber(value, digits = 4) {
  if (value == null) return "";
  if (value && Math.abs(value) < 1e-4) return value.toExponential(0);
  return value.toLocaleString("en", { maximumSignificantDigits: digits, signDisplay: "negative" });
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

// Whole powers of ten, thinned to about six. A range too narrow for two has its own ends marked.
function decades(plot, axis, least, most) {
  const [first, last] = [least, most].map((value) => Math.log10(value));
  const stride = Math.max(1, Math.ceil((last - first) / (axis ? 5 : plot.width / 70)));
  const found = [];
  for (let power = Math.ceil(first - 1e-9); power <= last + 1e-9; power += stride) {
    found.push(10 ** power);
  }
  if (found.length > 1) return found;
  return [0.1, 0.5, 0.9].map((share) => Number((least * (most / least) ** share).toPrecision(3)));
}

function axisOf(logarithmic, more) {
  const line = { stroke: () => colour("rule"), width: 1 };
  const plain = { values: (plot, splits) => splits.map((value) => shortNumber(value, 8)) };
  const powers = {
    splits: decades,
    filter: (plot, splits) => splits,
    values: (plot, splits) => splits.map((value) => (value < 1 ? shortNumber : compact)(value)),
  };
  const style = { stroke: () => colour("dim"), grid: line, ticks: { ...line, size: 4 } };
  return { ...style, ...(logarithmic ? powers : plain), ...more };
}

// Each mark's colour, and whether it is a flag. marks.html is their key.
const MARKS = { "not armed": ["s5"], swinging: ["s3"], missed: ["warn", true], trip: ["bad", true] };

// Marks are faint, so as to hide no spike. A flag has a solid head, however long the run.
function drawMarks(plot, marks) {
  const { ctx, bbox } = plot;
  ctx.save();
  const [start, end, pixel] = [bbox.left, bbox.left + bbox.width, devicePixelRatio];
  for (const [name, [tone, flag]] of Object.entries(MARKS)) {
    for (const span of marks?.[name] ?? []) {
      const [from, to] = span.map((x) => plot.valToPos(x, "x", true));
      if (to < start || from > end) continue;
      const left = Math.max(from, start);
      const width = Math.max(Math.min(to, end) - left, flag ? 2 * pixel : 0);
      ctx.fillStyle = `${colour(tone)}38`;
      ctx.fillRect(left, bbox.top, width, bbox.height);
      ctx.fillStyle = colour(tone);
      if (flag) ctx.fillRect(left - pixel, bbox.top - 6 * pixel, width + 2 * pixel, 6 * pixel);
    }
  }
  ctx.restore();
}

// A value between two gaps has no line, so it gets a dot.
function lonePoints(plot, index) {
  const y = plot.data[index];
  const lone = y.flatMap((value, at) => (value != null && y[at - 1] == null && y[at + 1] == null ? at : []));
  return lone.length ? lone : null;
}

// Dashed lines at the envelope's limits, and at the period.
function drawLimits(plot, spec) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.beginPath();
  for (const level of [spec.limit, -spec.limit, spec.ceiling].filter(Boolean)) {
    const y = plot.valToPos(level, "y", true);
    ctx.moveTo(bbox.left, y);
    ctx.lineTo(bbox.left + bbox.width, y);
  }
  if (spec.budget) {
    const x = plot.valToPos(spec.budget, "x", true);
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
  }
  ctx.strokeStyle = colour("bad");
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([5, 4]);
  ctx.stroke();
  ctx.restore();
}

function rangeOf(spec, least, most) {
  if (spec.curve) return [0, 1.15 * Math.max(most, 1)];
  if (spec.logY) {
    const top = Math.max(most ?? 1, spec.ceiling ?? 0);
    const bottom = Math.min(least ?? 1, top / 10, spec.floor ?? Infinity);
    return [spec.steps ? 0.5 : bottom / 1.5, top * 1.5];
  }
  // The envelope stays in view once the plant has used a tenth of it.
  const reach = Math.max(Math.abs(least ?? 0), Math.abs(most ?? 0));
  if (!spec.limit) return uPlot.rangeNum(least ?? 0, most ?? 1, 0.1, true);
  const half = reach > spec.limit / 10 ? Math.max(reach, spec.limit) : spec.limit / 10;
  return [-1.1 * half, 1.1 * half];
}

function seriesOf(spec, label, index) {
  const tone = () => colour(`s${spec.band ? Math.max(0, index - 1) : index}`);
  const line = { label, stroke: tone, width: 1.25, points: { show: false, filter: lonePoints, size: 5, fill: tone } };
  const value = (plot, y) => shortNumber(spec.steps && y ? Math.floor(y) : y);
  if (spec.steps) return { ...line, value, fill: () => `${tone()}44`, paths: uPlot.paths.stepped({ align: -1 }) };
  if (spec.curve && index) return { ...line, value, paths: () => null, points: { show: true, size: 7, fill: tone } };
  return { ...line, value, ...(spec.curve && { width: 2, paths: uPlot.paths.stepped({ align: 1 }) }) };
}

// Returns a function that takes the x values, a list of series and any marks, and draws them.
function chart(element, spec) {
  const height = spec.height ?? (spec.logX || spec.curve ? 180 : 130);
  const series = spec.labels.map((label, index) => seriesOf(spec, label, index));
  let marked = null;
  const options = {
    width: element.clientWidth,
    height,
    padding: [8, 16, 0, 0],
    legend: { show: !spec.live },
    cursor: { show: !spec.live, drag: { x: false }, bind: { mousedown: () => null, dblclick: () => null } },
    scales: {
      x: { time: false, ...(spec.logX && { distr: 3, range: (plot, least, most) => [least, most] }) },
      y: { distr: spec.logY ? 3 : 1, range: (plot, least, most) => rangeOf(spec, least, most) },
    },
    axes: [axisOf(spec.logX, { size: 24, space: 70, ...(spec.curve && { incrs: [1, 2, 5, 10, 20, 50, 100, 500] }) }), axisOf(spec.logY, { size: 54, space: 22 })],
    series: [{ label: spec.xLabel ?? "s", value: (plot, x) => shortNumber(x, spec.logX ? 3 : 7) }, ...series],
    bands: spec.band ? [{ series: [1, 2], fill: () => `${colour("s0")}66` }] : [],
    hooks: { drawClear: [(plot) => drawMarks(plot, marked)], draw: [(plot) => drawLimits(plot, spec)] },
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], element);
  const observer = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height }));
  observer.observe(element);
  // A logarithmic axis has no zero: an empty bucket lies on its floor, and a line has a gap.
  const positive = (value) => (value > 0 ? value : spec.steps ? 0.4 : null);
  const draw = (x, ys, marks) => {
    marked = marks;
    plot.setData([x, ...ys.map((y) => (spec.logY ? y.map(positive) : y))]);
  };
  const repaint = () => plot.redraw();
  DARK.addEventListener("change", repaint);
  const remove = () => {
    DARK.removeEventListener("change", repaint);
    observer.disconnect();
    plot.destroy();
  };
  return Object.assign(draw, { plot, remove });
}
