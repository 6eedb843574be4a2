// The review page: one vehicle at a time, answered from the keyboard.
"use strict";

const form = $("form.review");
const purpose = form.dataset.purpose;
const models = new Map(Object.entries(embedded(form)));
const FIELDS = ["make", "model", "body", "colour", "year"];
const answered = [];
const skipped = new Set();
let queue = [];
let labelled = 0;
let pending = Promise.resolve();

/** Keys act in the order pressed, each after the last has been saved, so fast typing loses nothing. */
function inTurn(action) {
  pending = pending.then(action).then(() => show($("#problem")),
    (error) => show($("#problem"), html("p", { class: "error", role: "alert" }, error.message)));
}

function propose(answer) {
  for (const name of FIELDS) if (name in answer) form[name].value = answer[name] ?? "";
  show($("#models"), (models.get(form.make.value) ?? []).map((value) => html("option", { value })));
}

async function refill(vehicle_id) {
  const reply = await getJson(withQuery(`${apiOf()}/queue`, { purpose, vehicle_id, offset: skipped.size }));
  queue = reply.vehicles;
  labelled = reply.labelled;
}

/** The stored thumbnail at once, then the same view from the original file if that can be read. */
function showCloseUp(car) {
  const picture = (src) => html("img", { class: "picture crop", src, alt: "The vehicle to label" });
  show($("#crop"), car.thumbnail && picture(car.thumbnail));
  if (car.remote) return;
  const sharp = picture(withQuery(`${apiOf()}/frame`, { car_id: car.car_id, close_up: true }));
  sharp.addEventListener("load", () => queue[0] === car && show($("#crop"), sharp));
}

const showContext = () => show($("#context"), $("details").open && queue.length > 0 && frameOf(queue[0]));

async function present() {
  if (!queue.length) await refill();
  const [car] = queue;
  document.activeElement.blur();
  $("#progress").textContent = `${labelled.toLocaleString("en")} labelled`;
  $("#work").hidden = !car;
  $("#done").hidden = Boolean(car);
  if (!car) return;
  showCloseUp(car);
  showContext();
  $("#doubt").textContent = car.doubt ?? "";
  show($(".proposals"), car.runners_up.map(({ make, model, p }, i) =>
    html("button", { type: "button", "data-key": i + 1, click: () => propose({ make, model }) },
      html("kbd", {}, i + 1), html("span", {}, `${make} ${model}`), html("span", {}, percent(p)))));
  propose({ make: car.make.value, model: car.model.value, body: car.body.value, colour: car.colour.value, year: null });
  form.dataset.car = car.car_id;
}

const save = (car, answer) => ask(`${apiOf()}/labels`, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ car_id: car.car_id, purpose, ...answer }),
});

async function answer(verdict, dropped = []) {
  if (!queue.length) return;
  const names = verdict === "vehicle" ? FIELDS.filter((name) => form[name].value && !dropped.includes(name)) : [];
  await save(queue[0], { verdict, ...Object.fromEntries(names.map((name) => [name, form[name].value])) });
  answered.push(queue.shift());
  labelled += 1;
  await present();
}

const ACTIONS = {
  Enter: () => answer("vehicle"),
  m: () => answer("vehicle", ["model", "year"]),
  x: () => answer("not_vehicle"),
  u: () => answer("unclear"),
  s: async () => {
    if (queue.length) skipped.add(queue.shift().car_id);
    await present();
  },
  z: async () => {
    if (!answered.length) return;
    await save(answered.at(-1), { verdict: "withdrawn" });
    queue.unshift(answered.pop());
    labelled -= 1;
    await present();
  },
};

for (const button of $$("button[data-key]")) button.addEventListener("click", () => inTurn(ACTIONS[button.dataset.key]));
$("details").addEventListener("toggle", showContext);
form.make.addEventListener("input", () => propose({ model: null }));
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.key === "Escape") return document.activeElement.blur();
  const typing = event.target.matches("input, select");
  if (event.key === "Enter" ? event.target.matches("a, summary, .actions button") : typing) return;
  const target = $(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches(".proposals button")) return inTurn(() => $(`[data-key="${event.key}"]`)?.click());
  if (target.matches("button, summary")) return target.click();
  target.focus();
  target.select?.();
});
inTurn(async () => {
  await refill(new URLSearchParams(location.search).get("vehicle_id"));
  await present();
});
pending.then(() => $("#queue").setAttribute("aria-busy", false));
