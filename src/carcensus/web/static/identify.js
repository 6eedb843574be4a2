// The identify page.
"use strict";

acceptPhoto((photo) => load($("#found"), "Looking. The first photo loads the models…", async () => {
  const { picture, cars } = await getJson(`${apiOf()}/identify`, { method: "POST", body: photo });
  const answers = cars.flatMap((car, i) => [
    html("header", {}, html("img", { src: car.thumbnail, alt: "" }),
      html("div", {}, html("h3", {}, `${i + 1}. ${nameOf(car)}`),
        html("p", { class: "note" }, `${percent(car.p_car)} likely to be a vehicle`))),
    car.make.p >= WORTH_NAMING ? answersTable(car)
      : html("details", {}, html("summary", {}, "Too unclear to name. Show the guesses"), answersTable(car)),
  ]);
  return html("div", { class: "split found" },
    html("figure", {}, html("img", { class: "picture", src: picture, alt: "The photo, with each vehicle boxed and numbered" }),
      html("p", { class: "note" }, `${photo.name}: ${counted(cars.length, "vehicle")}`)),
    html("div", {}, cars.length ? answers : empty("No vehicle found.", "It works best on a photo that shows whole vehicles from outside.")));
}));
