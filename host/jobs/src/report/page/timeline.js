
// One run over time: a lane for each stream and for the host, and a lane of bars for faults and another for migrations.

const LANES = { left: 110, right: 1120, height: 30, axis: 22 };
const KIND_COLOURS = new Map([
  ["kernel", 0],
  ["demand", 5],
  ["prefetch", 2],
  ["eviction", 3],
  ["copy", 1],
  ["upload", 1],
  ["download", 1],
  ["fill", 1],
  ["host-read", 4],
  ["host-write", 6],
]);

function spanTitle(span) {
  const facts = [
    span.count > 1 && `${rounded(span.count)} times`,
    span.end_us > span.start_us && figureText("time", span.end_us - span.start_us),
    span.bytes > 0 && figureText("peak memory", span.bytes),
    span.page_faults > 0 && `${rounded(span.page_faults)} faults`,
    span.pages_migrated > 0 && `${rounded(span.pages_migrated)} pages migrated`,
  ];
  return svg("title", {}, `${span.kind} ${span.name}\n${facts.filter(Boolean).join(", ")}`);
}

function lanesOf(spans) {
  const lanes = [...Map.groupBy(spans, (span) => span.track)].filter(([track]) => track !== "pages");
  const pages = spans.filter((span) => span.track === "pages");
  const counted = (name, count) => ({ name, count, spans: pages.filter((span) => span[count] > 0) });
  const ofPages = pages.length ? [counted("faults", "page_faults"), counted("migrations", "pages_migrated")] : [];
  return [...lanes.map(([name, spans]) => ({ name, spans })), ...ofPages];
}

function timeline({ spans, left_out }) {
  if (!spans.length) return html("p", { class: "faint" }, "This run did nothing on the device.");
  const start = spans.reduce((start, span) => Math.min(start, span.start_us), Infinity);
  const length = spans.reduce((end, span) => Math.max(end, span.end_us), start) - start || 1;
  const x = (time) => LANES.left + (time / length) * (LANES.right - LANES.left);
  const colourOf = (kind) => KIND_COLOURS.get(kind) ?? 7;
  const lanes = lanesOf(spans);
  const bottom = lanes.length * LANES.height;

  const drawLane = ({ name, spans, count }, position) => {
    const floor = (position + 1) * LANES.height - 3;
    const most = spans.reduce((most, span) => Math.max(most, span[count]), 0);
    const total = spans.reduce((total, span) => total + span[count], 0);
    const mark = (span) => {
      const height = (LANES.height - 8) * (count ? Math.max(span[count] / most, 0.1) : 1);
      const [left, right] = [span.start_us, span.end_us].map((time) => x(time - start));
      const width = Math.max(right - left - 0.5, count ? 3 : 1);
      return svg("rect", { class: `mark series-${colourOf(span.kind)}`, x: left, y: floor - height, width, height }, spanTitle(span));
    };
    const label = svg("text", { x: 0, y: floor - 7 }, count ? `${name}: ${rounded(total)}` : cut(name, 18));
    return svg("g", { class: "lane" }, label, spans.map(mark));
  };
  const grid = ticksOver(0, length, false).filter((tick) => tick <= length).map((tick) => [
    svg("line", { class: "rule", x1: x(tick), x2: x(tick), y1: 0, y2: bottom }),
    svg("text", { x: x(tick), y: bottom + 15, "text-anchor": "middle" }, tickText("time", tick)),
  ]);
  const size = { class: "timeline", viewBox: `0 0 ${LANES.right + 20} ${bottom + LANES.axis}`, role: "img", "aria-label": "timeline" };
  return [
    legend([...new Set(spans.map((span) => span.kind))], colourOf),
    html("div", { class: "scrolls" }, svg("svg", size, grid, lanes.map(drawLane))),
    left_out > 0 && html("p", { class: "faint" }, `${rounded(left_out)} later operations are left out.`),
  ];
}
