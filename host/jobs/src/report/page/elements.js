
// Builds the page's elements. A string among an element's children always becomes text, and never markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function rounded(number) {
  const digits = Math.abs(number) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return number.toLocaleString("en", digits);
}

function inUnits(number, step, units) {
  let unit = 0;
  while (unit + 1 < units.length && Math.abs(number) >= step ** (unit + 1)) unit += 1;
  return `${rounded(number / step ** unit)} ${units[unit]}`.trim();
}

// A figure of a verdict, with its unit.
function figureText(name, number) {
  if (number === undefined || number === null) return "–";
  if (name === "time") return inUnits(number, 1000, ["µs", "ms", "s"]);
  if (name === "peak memory") return inUnits(number, 1024, ["B", "KiB", "MiB", "GiB"]);
  return rounded(number);
}

function cut(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

// A job's id with its swept values.
function nameOf(row) {
  return [row.id, ...[...row.matrix].map(([key, value]) => `${key}=${value}`)].join("  ");
}

// Each column has a `head`, a function `cell` of an item, and perhaps `isNumber`.
function table(columns, items) {
  const aligned = (column) => (column.isNumber ? { class: "number" } : {});
  const head = html("tr", {}, columns.map((column) => html("th", aligned(column), column.head)));
  const line = (item) => html("tr", {}, columns.map((column) => html("td", aligned(column), column.cell(item))));
  return html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, head), html("tbody", {}, items.map(line))));
}

// Draws `size` items at a time, so that the page stays quick however many there are.
function paged(items, size, draw) {
  const box = html("div");
  const show = (start) => {
    const end = Math.min(start + size, items.length);
    const turn = (label, to) => {
      const button = html("button", { click: () => show(to) }, label);
      button.disabled = to < 0 || to >= items.length;
      return button;
    };
    const place = html("span", { class: "faint" }, `${start + 1} to ${end} of ${rounded(items.length)}`);
    const pager = items.length > size && html("div", { class: "controls" }, turn("Previous", start - size), turn("Next", end), place);
    box.replaceChildren(html("div", {}, pager, draw(items.slice(start, end))));
  };
  show(0);
  return box;
}

// Shows one of several things at a time, with a list to choose from.
function chooser(label, items, nameOfItem, draw) {
  const box = html("div", {}, draw(items[0]));
  const options = items.map((item) => html("option", {}, cut(nameOfItem(item), 120)));
  const change = (event) => box.replaceChildren(html("div", {}, draw(items[event.target.selectedIndex])));
  return [html("div", { class: "controls" }, html("label", {}, `${label} `, html("select", { change }, options))), box];
}

function legend(names, colourOf = (_, position) => position) {
  const entry = (name, position) => html("span", {}, html("b", { class: `series-${colourOf(name, position)}` }), name);
  return html("div", { class: "legend" }, names.map(entry));
}
