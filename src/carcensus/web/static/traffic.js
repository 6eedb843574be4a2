// The traffic page: a count line on a still, the counts, and the vehicles behind each number.
"use strict";

const KINDS = ["total", "car", "truck", "bus", "motorcycle"];
const MAX_ROWS = 1000;
const form = $("form.traffic");
const still = $(".still");
const settings = () => Object.fromEntries(new FormData(form));
const memory = () => `line ${document.body.dataset.place} ${form.camera.value}`;
const when = (row) => clock(row.start)?.slice(0, 16) ?? `minute ${Math.round(row.start_s / 60)}`;
const drawLine = ([x1, y1, x2, y2]) => fill($("line", still), { x1, y1, x2, y2 }, []);

function showVehicles(row, kind, offset = 0) {
  const query = { ...settings(), start_s: row.start_s, direction: row.direction, kind: kind === "total" ? null : kind };
  load($("#behind"), "Loading…", async () => {
    const { vehicles, total } = await getJson(withQuery(`${apiOf()}/crossings`, { ...query, offset }));
    const next = offset + vehicles.length;
    return [
      html("div", { class: "heading" }, html("h3", {}, `${counted(total, "vehicle")} heading ${row.direction}, from ${when(row)}`)),
      carGrid(vehicles),
      next < total && html("p", {}, html("button", { click: () => showVehicles(row, kind, next) }, `Next, from ${next + 1}`)),
    ];
  }).then(() => $("#behind").scrollIntoView({ block: "nearest" }));
}

function countsTable(rows) {
  const cell = (row, kind) => html("td", {}, row[kind]
    ? html("button", { class: "plain", click: () => showVehicles(row, kind) }, row[kind].toLocaleString("en")) : row[kind] ?? "–");
  const [firstDay, lastDay] = [rows[0], rows.at(-1)].map((row) => row?.start?.slice(0, 10));
  const oneDay = firstDay && firstDay === lastDay;
  const headings = [oneDay ? firstDay : "From", "Heading", "Total", "Cars", "Trucks", "Buses", "Motorcycles", "Filmed"];
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading)))),
    rows.slice(0, MAX_ROWS).map((row) => html("tr", {}, html("th", {}, oneDay ? when(row).slice(11) : when(row)), html("td", {}, row.direction),
      KINDS.map((kind) => cell(row, kind)), html("td", {}, percent(row.coverage))))),
    rows.length > MAX_ROWS && html("p", { class: "note" }, "The export has the later rows."));
}

async function count() {
  let counts;
  show($("#behind"));
  await load($("#table"), "Counting…", async () => {
    const asked = withQuery(`${apiOf()}/counts`, settings());
    const reply = await getJson(asked);
    if (asked === withQuery(`${apiOf()}/counts`, settings())) counts = reply;
    const save = html("a", { class: "button", href: `${asked}&format=csv`, download: "counts.csv" }, "Export CSV");
    return [html("div", { class: "heading" }, html("h3", {}, "Choose a number to see its vehicles"), save), countsTable(reply.table)];
  });
  // After an error the chart would describe another line.
  if ($("#table .error")) $("figure[data-chart]").hidden = true;
  if (!counts) return;
  const [line] = counts.lines;
  drawLine([line.x1, line.y1, line.x2, line.y2]);
  localStorage.setItem(memory(), form.line.value);
  const chart = $("figure[data-chart]");
  chart.hidden = false;
  $("h3", chart).textContent = counts.chart.title;
  $(".note", chart).textContent = counts.chart.note;
  const plot = await drawChart(chart, counts.chart.figure);
  plot.removeAllListeners("plotly_click");
  plot.on("plotly_click", ({ points: [point] }) => showVehicles(counts.table[point.customdata], "total"));
}

function chooseCamera() {
  const { width, height } = form.camera.selectedOptions[0].dataset;
  still.setAttribute("viewBox", `0 0 ${width} ${height}`);
  $("image", still).removeAttribute("href");
  load($("#still-note"), "", () => getFile(withQuery(`${apiOf()}/still`, { camera: form.camera.value })).then((href) => {
    $("image", still).setAttribute("href", href);
    return "Drag across the road to draw the count line.";
  }));
  form.line.value = localStorage.getItem(memory()) ?? "";
  count();
}

function listenForLine() {
  let start = null;
  const at = (event) => {
    const { x, y } = new DOMPoint(event.x, event.y).matrixTransform(still.getScreenCTM().inverse());
    const { width, height } = still.viewBox.baseVal;
    return [Math.max(0, Math.min(x, width)), Math.max(0, Math.min(y, height))].map(Math.round);
  };
  const dragged = (end) => start && Math.hypot(end[0] - start[0], end[1] - start[1]) > 8;
  fill(still, {
    pointerdown: (event) => {
      start = at(event);
      still.setPointerCapture(event.pointerId);
    },
    pointermove: (event) => dragged(at(event)) && drawLine([...start, ...at(event)]),
    pointerup: (event) => {
      if (dragged(at(event))) form.line.value = [...start, ...at(event)].join(",");
      start = null;
      count();
    },
  }, []);
}

if (form) {
  fill(form, {
    change: (event) => (event.target === form.camera ? chooseCamera() : count()),
    submit: (event) => event.preventDefault(),
  }, []);
  listenForLine();
  chooseCamera();
}
