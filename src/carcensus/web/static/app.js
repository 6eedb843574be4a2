// What the app's pages share: calls to the API, loading and error states, vehicle cards and the vehicle dialog.
"use strict";

const SURVEY = Number(document.body.dataset.survey);
const WORTH_NAMING = 0.3;
const apiOf = (survey = SURVEY) => `/api/surveys/${survey}`;
const withQuery = (path, query) =>
  `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0))}`;
const percent = (p) => (p > 0 && p < 0.005 ? "<1%" : `${p < 1 ? Math.min(99, Math.round(100 * p)) : 100}%`);
const spelt = (word) => (word === "suv" ? "SUV" : word);
const clock = (time) => time?.slice(0, 19).replace("T", " ");
const empty = (headline, advice) => html("p", { class: "empty" }, html("strong", {}, headline), advice);

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The app does not answer. Is `carcensus serve` still running?");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Error(reply.error ?? `The app failed (${response.status}). Its terminal has the details.`);
}
const getJson = async (url, options) => (await ask(url, options)).json();
const getFile = async (url, options) => URL.createObjectURL(await (await ask(url, options)).blob());

/** Fill `element` with what `build` resolves to, unless a later load has overtaken this one. */
async function load(element, wait, build) {
  const turn = (element.turn = (element.turn ?? 0) + 1);
  fill(element, { "aria-busy": true, "data-wait": wait }, []);
  const content = await build().catch((error) => html("p", { class: "error", role: "alert" }, error.message));
  if (turn === element.turn) show(element, content).setAttribute("aria-busy", false);
}

/** Call `use` with a photo that is chosen, pasted, or dropped anywhere on the page. */
function acceptPhoto(use) {
  const input = $(".drop input");
  const take = ([file]) => file && use(file);
  input.addEventListener("change", () => {
    take(input.files);
    input.value = "";
  });
  addEventListener("paste", (event) => take(event.clipboardData.files));
  for (const name of ["dragover", "dragleave", "drop"])
    addEventListener(name, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name === "drop") take(event.dataTransfer.files);
    });
}

function nameOf(car) {
  if (car.make.sure) return car.model.sure ? `${car.make.value} ${car.model.value}` : car.make.value;
  return car.make.p >= WORTH_NAMING ? `Perhaps ${car.make.value}` : `Unknown ${car.kind}`;
}

function carGrid(cars, detail = () => "") {
  return html("div", { class: "cars" }, cars.map((car) => html("button", { click: () => openVehicle(car) },
    car.thumbnail ? html("img", { src: car.thumbnail, alt: "" }) : html("span", { class: "blank" }),
    html("strong", {}, nameOf(car)),
    html("span", {}, [car.colour, car.body].filter((answer) => answer.sure).map((answer) => spelt(answer.value)).join(" ")),
    html("span", {}, car.camera),
    html("span", {}, clock(car.first_seen)),
    html("span", {}, detail(car)))));
}

function answersTable(car) {
  const row = (label, ...cells) => html("tr", {}, html("th", {}, label), cells.map((cell) => html("td", {}, cell)));
  const answers = ["Make", "Model", "Year", "Body", "Colour"].map((label) => {
    const { value, p, sure } = car[label.toLowerCase()];
    const years = label === "Year" && car.year_range ? [...new Set(car.year_range)].join(" to ") : spelt(value);
    return value === null ? row(label, "unknown", "") : row(label, sure ? html("strong", {}, years) : `perhaps ${years}`, percent(p));
  });
  const others = (car.runners_up ?? []).filter((other) => other.make !== car.make.value || other.model !== car.model.value);
  return html("table", { class: "answers" }, answers,
    others.map((other, i) => fill(row(i ? "" : "Or", `${other.make} ${other.model}`, percent(other.p)), { class: "runner-up" }, [])));
}

/** The picture that a sighting is in. One that has to be downloaded first waits for a click. */
function frameOf(car) {
  const holder = html("div");
  const thumbnail = () => car.thumbnail && html("img", { class: "picture", src: car.thumbnail, alt: "The vehicle" });
  const fetchFrame = () => load(holder, "Opening the picture…", () =>
    getFile(withQuery(`${apiOf(car.survey)}/frame`, { car_id: car.car_id, download: car.remote })).then(
      (src) => html("img", { class: "picture frame", src, alt: "The picture, with the vehicle boxed" }),
      (error) => [thumbnail(), html("p", { class: "error" }, error.message)]));
  if (car.remote) show(holder, thumbnail(), html("button", { click: fetchFrame }, "Download the whole picture"));
  else fetchFrame();
  return holder;
}

function openVehicle({ survey, vehicle_id }) {
  const dialog = $("dialog");
  dialog.showModal();
  load($(".vehicle", dialog), "Opening…", async () => {
    const car = await getJson(withQuery(`${apiOf(survey)}/vehicle`, { vehicle_id }));
    const picture = html("div", {}, frameOf(car));
    const play = () => load(picture, "Cutting the clip…", async () => {
      const src = await getFile(withQuery(`${apiOf(survey)}/clip`, { vehicle_id }));
      return html("video", { class: "picture", src, controls: "", autoplay: "", loop: "" });
    });
    const facts = [car.camera, clock(car.first_seen), car.parked ? "parked" : car.direction && `heading ${car.direction}`];
    const labels = car.labels.map((label) => html("p", { class: "note label" }, `Your ${label.purpose}: `,
      [label.colour, label.year, label.make, label.model, label.body].filter(Boolean).join(" ") || label.verdict.replace("_", " a ")));
    return html("div", { class: "split" }, picture, html("div", {},
      html("h2", {}, nameOf(car)),
      html("p", { class: "note" }, [...facts, counted(car.n_sightings, "sighting")].filter(Boolean).join(" · ")),
      answersTable(car), labels,
      html("p", { class: "note" }, html("code", {}, car.path)),
      html("div", { class: "controls" },
        car.camera && html("button", { class: "primary", click: play }, "Play clip"),
        html("a", { class: "button", href: withQuery("/search", { survey, vehicle_id }) }, "More like this"),
        html("a", { class: "button", href: withQuery("/review", { survey, purpose: "correction", vehicle_id }) }, "Correct"))));
  });
}

fill($("dialog"), {
  click: (event) => event.target.matches("dialog, .close") && $("dialog").close(),
  close: () => $("dialog").open || show($("dialog .vehicle")),
}, []);
$("select.survey")?.addEventListener("change", (event) => (location.search = `?survey=${event.target.value}`));
