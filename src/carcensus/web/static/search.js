// The search page. The address holds the query, so a search can be reloaded or bookmarked.
"use strict";

const form = $("form.search");
const arrival = new URLSearchParams(location.search);
let area = arrival.get("area");
let likeness = arrival.has("vehicle_id") ? { vehicle_id: arrival.get("vehicle_id") } : {};

function request(more) {
  const { everywhere, ...words } = Object.fromEntries(new FormData(form));
  const query = { ...words, area, vehicle_id: likeness.vehicle_id };
  history.replaceState(null, "", withQuery("/search", { survey: SURVEY, everywhere, ...query }));
  const url = withQuery("/api/search", { ...query, survey: everywhere && !area ? null : SURVEY, ...more });
  return [url, likeness.photo ? { method: "POST", body: likeness.photo } : {}];
}

function describeScores(hit) {
  const parts = Object.entries(hit.scores).map(([name, score]) => `${name}\u00a0${percent(score)}`);
  return (hit.good ? "" : "Weak match: ") + parts.join(", ");
}

function search(limit = 24) {
  form.within_min.disabled = form.within_min.parentElement.hidden = !likeness.vehicle_id;
  const like = likeness.photo ? `the photo ${likeness.photo.name}` : likeness.vehicle_id && "the chosen vehicle";
  const clear = () => {
    [likeness, area] = [{}, null];
    search();
  };
  const scope = [like && `like ${like}`, area && `in area ${area}`].filter(Boolean).join(" ");
  show($("#likeness"), scope && [`Looking for vehicles ${scope}. `, html("button", { class: "plain", click: clear }, "Clear")]);
  load($("#hits"), "Searching. The first photo or free text loads a model…", async () => {
    const { results } = await getJson(...request({ limit }));
    const save = async () => download(await getFile(...request({ limit, format: "csv" })), "hits.csv");
    return results.flatMap(({ verdict, understood, hits }) => [
      html("div", { class: "heading" },
        html("div", {}, html("h3", {}, verdict),
          html("p", { class: "note" }, Object.entries(understood).map(([name, value]) => `${name}: ${value}`).join(" · "))),
        hits.length > 0 && html("button", { click: save }, "Export CSV")),
      hits.length ? carGrid(hits, describeScores) : empty("Nothing passes these filters.", "Try a wider time or fewer words."),
      hits.length === limit && limit < 384 && html("p", {}, html("button", { click: () => search(2 * limit) }, "Show more")),
    ]);
  });
}

for (const field of $$("[name]", form)) if (arrival.has(field.name)) field.value = arrival.get(field.name);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
acceptPhoto((photo) => {
  likeness = { photo };
  search();
});
if ([...arrival.keys()].some((name) => name !== "survey")) search();
