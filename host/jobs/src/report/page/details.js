
// All that is known of one job.

function outcome(row) {
  const text = row.failure ? `${row.status} (${row.failure.code})` : row.status;
  return html("span", { class: { ok: "good", waived: "faint" }[row.status] ?? "bad" }, text);
}

function failureReport({ message, source_lines, log }) {
  return [
    html("pre", {}, message),
    source_lines.map(({ file, line, text }) => html("pre", { class: "source" }, html("span", { class: "faint" }, `${file}:${line}  `), text)),
    log !== "" && html("details", {}, html("summary", {}, "Log"), html("pre", {}, log)),
  ];
}

function kernelCounters(kernel) {
  const worst = new Map(Object.entries(kernel.worst));
  const lines = ([name, total]) => (worst.get(name) ?? []).map(({ line, count }) => `${Math.round((100 * count) / total)}% at ${line}`);
  const columns = [
    { head: "count", cell: ([name]) => name.replaceAll("_", " ") },
    { head: "total", cell: ([, total]) => rounded(total), isNumber: true },
    { head: "worst lines", cell: (count) => lines(count).join("\n") },
  ];
  const occupancy = `occupancy ${Math.round(100 * kernel.occupancy)}%, limited by ${kernel.occupancy_limit}`;
  return [
    html("h4", {}, `Kernel ${kernel.kernel}`),
    html("p", { class: "faint" }, `Launches ${rounded(kernel.launches)}, about ${rounded(kernel.cycles)} cycles, ${occupancy}`),
    table(columns, Object.entries(kernel.total)),
  ];
}

function showDetails(row) {
  const figures = [...row.figures].map(([name, number]) => `${name} ${figureText(name, number)}`);
  const dialog = html(
    "dialog",
    { close: () => dialog.remove() },
    html("form", { method: "dialog" }, html("button", {}, "Close")),
    html("h3", {}, nameOf(row)),
    html("p", {}, outcome(row), row.device !== "" && ` on ${row.device}`, row.submission !== null && `, from ${row.submission}`),
    html("p", { class: "faint" }, figures.join(" · ")),
    row.failure && failureReport(row.failure),
    row.warnings.map((warning) => html("pre", {}, `warning: ${warning}`)),
    row.counters.map(kernelCounters),
    row.timeline && [html("h4", {}, "Timeline"), timeline(row.timeline)],
  );
  document.body.append(dialog);
  dialog.showModal();
}
