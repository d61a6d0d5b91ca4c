
// The page, from top to bottom.

function section(title, ...children) {
  return html("section", { id: title.toLowerCase() }, html("h2", {}, title), children);
}

function summary({ title, rows, notes }) {
  const counts = [...Map.groupBy(rows, (row) => row.status)].map(([status, own]) => `${rounded(own.length)} ${status}`);
  const devices = [...new Set(rows.map((row) => row.device))].filter(Boolean);
  const where = devices.length > 4 ? `${devices.length} devices` : devices.join(", ");
  const text = rows.length ? `Verdicts: ${counts.join(", ")}${where && `, on ${where}`}.` : "There are no verdicts.";
  return [html("h1", {}, title), html("p", { id: "summary" }, text), notes.map((note) => html("p", { class: "faint" }, note))];
}

function ranking({ measure, places }) {
  const columns = [
    { head: "rank", cell: (place) => String(place.rank), isNumber: true },
    { head: "submission", cell: (place) => place.submission },
    { head: "passed", cell: (place) => `${place.passed} of ${place.cases}`, isNumber: true },
    { head: measure, cell: (place) => figureText(measure, place.cost), isNumber: true },
    { head: "over best", cell: (place) => place.over_best?.toFixed(2) ?? "–", isNumber: true },
  ];
  return [
    html("p", { class: "faint" }, `By cases passed, and then by the geometric mean of their ${measure}.`),
    paged(places, 25, (some) => table(columns, some)),
  ];
}

// Each failure is given as the rows that had it.
function failures(all) {
  const entry = ([row, ...others]) => {
    const names = `${nameOf(row)}${others.length ? `, and ${rounded(others.length)} more` : ""}: `;
    return html("article", {}, html("h4", {}, names, outcome(row)), failureReport(row.failure));
  };
  return paged(all, 10, (some) => some.map(entry));
}

// Each column also has `order`, which gives what its rows sort by.
function verdictColumns(rows, sweeps) {
  const ofKey = (key) => {
    const values = sweeps.flatMap((sweep) => sweep.keys.find(([known]) => known === key)?.[1] ?? []);
    const places = new Map(values.map((value, position) => [value, position]));
    return { name: key, cell: (row) => row.matrix.get(key) ?? "–", order: (row) => places.get(row.matrix.get(key)) };
  };
  const ofFigure = (name) => {
    const order = (row) => row.figures.get(name);
    return { name, cell: (row) => figureText(name, order(row)), order, isNumber: true };
  };
  const keys = [...new Set(sweeps.flatMap((sweep) => sweep.keys.map(([key]) => key)))].slice(0, 12);
  const showsDevice = new Set(rows.map((row) => row.device)).size > 1 && !keys.includes("device");
  const opener = (row) => html("button", { class: "plain", title: "Show its details", click: () => showDetails(row) }, row.id);
  return [
    { name: "id", cell: opener, order: (row) => row.line },
    ...keys.map(ofKey),
    ...(showsDevice ? [{ name: "device", cell: (row) => row.device, order: (row) => row.device }] : []),
    { name: "status", cell: (row) => [outcome(row), row.warnings.length > 0 && ", warned"], order: (row) => row.status },
    ...figureNames(rows).map(ofFigure),
  ];
}

function verdicts(rows, sweeps) {
  const box = html("div");
  const columns = verdictColumns(rows, sweeps);
  const searched = new Map(rows.map((row) => [row, [nameOf(row), row.status, row.failure?.code, row.device, row.submission].join(" ").toLowerCase()]));
  const state = { words: [], column: columns[0], direction: 1 };

  // A row that lacks the figure comes last, either way.
  const compare = (first, second) => {
    const [a, b] = [first, second].map(state.column.order);
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return state.direction * ((a > b) - (a < b));
  };
  const headed = (column) => {
    const click = () => update({ column, direction: column === state.column ? -state.direction : 1 });
    const arrow = column === state.column && (state.direction > 0 ? " ↑" : " ↓");
    return { ...column, head: html("button", { class: "plain", title: "Sort", click }, column.name, arrow) };
  };
  const update = (change) => {
    Object.assign(state, change);
    const found = rows.filter((row) => state.words.every((word) => searched.get(row).includes(word))).sort(compare);
    box.replaceChildren(found.length ? paged(found, 50, (some) => table(columns.map(headed), some)) : "No verdict has those words.");
  };
  update({});
  const input = (event) => update({ words: event.target.value.toLowerCase().split(/\s+/) });
  return [html("div", { class: "controls" }, html("label", {}, "Filter ", html("input", { type: "search", input }))), box];
}

function page(results) {
  const { rows, sweeps, rankings } = results;
  const failed = results.failures.map((alike) => alike.map((position) => rows[position]));
  const traced = rows.filter((row) => row.timeline);
  const charted = sweeps.filter((sweep) => sweep.keys.some(([, values]) => values.length > 1));
  return [
    summary(results),
    rankings.length > 0 && section("Ranking", chooser("Device", rankings, (it) => it.device, ranking)),
    charted.length > 0 && section("Sweeps", chooser("Job", charted, (it) => it.id, (sweep) => sweepCharts(sweep, rows))),
    traced.length > 0 && section("Timeline", chooser("Run", traced, nameOf, (row) => timeline(row.timeline))),
    failed.length > 0 && section("Failures", failures(failed)),
    rows.length > 0 && section("Verdicts", verdicts(rows, sweeps)),
  ];
}

const results = JSON.parse(document.getElementById("results").textContent);
for (const row of results.rows) {
  row.matrix = new Map(row.matrix);
  row.figures = new Map(row.figures);
}
document.title = `${results.title}: Warpcell report`;
filled(document.querySelector("main"), {}, page(results));
