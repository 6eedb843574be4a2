// The map and overview pages: the report's views, fetched once the census is ready.
"use strict";

const view = $("#view");

load(view, "Taking the census. A large survey needs a minute the first time…", async () => {
  const markup = await (await ask(withQuery(`/views/${view.dataset.name}`, { survey: SURVEY }))).text();
  return [...new DOMParser().parseFromString(markup, "text/html").body.children]; // escaped by the server
}).then(() => {
  if (window.Plotly) return drawEmbeddedCharts();
  const root = $(".map-view");
  if (!root) return;
  const loadLayer = (key) => getJson(withQuery(`${apiOf()}/layer`, { key }));
  const onArea = (area, element) => load(element, "Loading…", async () => {
    const { vehicles, total } = await getJson(withQuery(`${apiOf()}/vehicles`, { area, limit: 9 }));
    return [html("h4", {}, vehicles.length < total ? "A sample of its vehicles" : "Its vehicles"), carGrid(vehicles),
      html("p", { class: "note" }, html("a", { href: withQuery("/search", { survey: SURVEY, area }) }, "Search in this area"))];
  });
  new MapView(root, embedded(root), { loadLayer, onArea, wheelZooms: true, basemap: view.dataset.basemap });
});
