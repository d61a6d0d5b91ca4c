
// Charts of a sweep: each figure over each key, with a series for each combination of the other keys.

const MAX_SERIES = 8;
const MAX_BARS = 64;
const PLOT = { left: 58, right: 300, top: 10, bottom: 150, height: 172 };
// These are charted whenever a job has them. Any other figure is charted only if it varies.
const ALWAYS_CHARTED = ["time", "page faults", "peak memory"];

// Groups the rows by their other keys. If that gives too many series, all are one.
function seriesOf(rows, otherKeys) {
  const groups = Map.groupBy(rows, (row) => otherKeys.map((key) => `${key}=${row.matrix.get(key)}`).join("  "));
  if (groups.size <= MAX_SERIES) return [...groups];
  return [[`the median over ${otherKeys.join(" and ")}, with the least and the most`, rows]];
}

// For each of a key's values that has a figure: its position, and the least, the median and the most.
function pointsOf(rows, key, values, figure) {
  const byValue = Map.groupBy(rows.filter((row) => row.figures.has(figure)), (row) => row.matrix.get(key));
  return values.flatMap((value, position) => {
    const numbers = (byValue.get(value) ?? []).map((row) => row.figures.get(figure)).sort((a, b) => a - b);
    const median = (numbers[(numbers.length - 1) >> 1] + numbers[numbers.length >> 1]) / 2;
    return numbers.length ? [{ value, position, least: numbers[0], median, most: numbers.at(-1) }] : [];
  });
}

// Round numbers that cover a range. Sizes are round in powers of two.
function ticksOver(least, most, isSize) {
  const rough = (most - least || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = isSize ? 2 ** Math.ceil(Math.log2(rough)) : power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(least / step);
  const count = Math.max(Math.ceil(most / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, position) => (first + position) * step);
}

function tickText(figure, number) {
  const hasUnit = figure === "time" || figure === "peak memory";
  return hasUnit && number ? figureText(figure, number) : inUnits(number, 1000, ["", "k", "M", "G", "T"]);
}

// Labels lose what they all start with, as `cpu:h100:` or a folder.
function shortLabels(values) {
  const start = values[0].match(/^.*[:=/]/)?.[0] ?? "";
  return values.every((value) => value.startsWith(start)) ? values.map((value) => value.slice(start.length)) : values;
}

function chart(figure, key, values, series) {
  const points = series.map(([, rows]) => pointsOf(rows, key, values, figure));
  const least = points.flat().reduce((least, point) => Math.min(least, point.least), 0);
  const most = points.flat().reduce((most, point) => Math.max(most, point.most), 0);
  const ticks = ticksOver(least, most, figure === "peak memory");
  const y = (number) => PLOT.bottom - ((number - ticks[0]) / (ticks.at(-1) - ticks[0])) * (PLOT.bottom - PLOT.top);
  const slot = (PLOT.right - PLOT.left) / values.length;
  const x = (position) => PLOT.left + slot * (position + 0.5);

  const grid = ticks.map((tick) => [
    svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: PLOT.left - 6, y: y(tick) + 4, "text-anchor": "end" }, tickText(figure, tick)),
  ]);
  const labels = shortLabels(values);
  const every = Math.ceil(values.length / 6);
  const axis = labels.map((label, position) => {
    const attributes = { x: x(position), y: PLOT.bottom + 16, "text-anchor": "middle" };
    return position % every === 0 && svg("text", attributes, cut(label, Math.floor((slot * every) / 6.2)), svg("title", {}, values[position]));
  });

  // Names have no order that a line could show.
  const hasBars = values.length * series.length <= MAX_BARS && !labels.every((label) => /^-?[\d.]/.test(label));
  const draw = (own, number) => {
    const width = (0.8 * slot) / series.length;
    const middle = (point) => x(point.position) + (hasBars ? width * (number + 0.5) - 0.4 * slot : 0);
    const mark = (point) => {
      const title = svg("title", {}, `${key}=${point.value}  ${series[number][0]}\n${figure}: ${figureText(figure, point.median)}`);
      const top = Math.min(y(point.median), y(0) - 1);
      const bar = { x: middle(point) - width / 2, y: top, width: 0.92 * width, height: Math.max(Math.abs(y(point.median) - y(0)), 1) };
      const dot = { cx: middle(point), cy: y(point.median), r: Math.min(3, Math.max(1, slot / 3)) };
      return svg(hasBars ? "rect" : "circle", { class: "mark", ...(hasBars ? bar : dot) }, title);
    };
    const ranges = own.filter((point) => point.least < point.most).map((point) => `M${middle(point)} ${y(point.least)}V${y(point.most)}`);
    const line = !hasBars && svg("polyline", { class: "line", points: own.map((point) => `${middle(point)},${y(point.median)}`).join(" ") });
    return svg("g", { class: `series-${number}` }, svg("path", { class: "range", d: ranges.join("") }), line, own.map(mark));
  };
  const label = `${figure} over ${key}`;
  const picture = svg("svg", { viewBox: `0 0 ${PLOT.right + 6} ${PLOT.height}`, role: "img", "aria-label": label }, grid, axis, points.map(draw));
  return html("figure", {}, html("figcaption", {}, figure), picture);
}

// A failed job stopped part of the way, so its figures would mislead.
function sweepCharts(sweep, allRows) {
  const own = allRows.filter((row) => row.id === sweep.id && row.matrix.size);
  const rows = own.filter((row) => row.status === "ok");
  const varies = (figure) => new Set(rows.map((row) => row.figures.get(figure))).size > 1;
  const figures = figureNames(rows).filter((figure) => ALWAYS_CHARTED.includes(figure) || varies(figure));
  const keys = sweep.keys.filter(([, values]) => values.length > 1);
  const failed = own.length - rows.length;
  const overKey = ([key, values]) => {
    const series = seriesOf(rows, keys.map(([other]) => other).filter((other) => other !== key));
    return [
      html("h3", {}, `Over ${key}`),
      keys.length > 1 && legend(series.map(([name]) => name)),
      html("div", { class: "charts" }, figures.map((figure) => chart(figure, key, values, series))),
    ];
  };
  return [failed > 0 && html("p", { class: "faint" }, `${rounded(failed)} of its ${rounded(own.length)} runs did not succeed, and are not charted.`), rows.length > 0 && keys.map(overKey)];
}

// A plugin names its own values, so only the first few are shown.
function figureNames(rows) {
  return [...new Set(rows.flatMap((row) => [...row.figures.keys()]))].slice(0, 12);
}
