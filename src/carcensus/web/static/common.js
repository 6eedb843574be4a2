// Building blocks of every page. Elements are made from text nodes, never from markup,
// so that a file name, an area name or a query stays text.
"use strict";

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Helvetica, Arial, sans-serif';

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (element, ...children) => {
  element.replaceChildren();
  return fill(element, {}, children);
};

const counted = (n, noun) => `${Math.round(n).toLocaleString("en")} ${noun}${Math.round(n) === 1 ? "" : "s"}`;
const embedded = (element) => JSON.parse($("script[type='application/json']", element).textContent);
const download = (href, name) => html("a", { href, download: name }).click();

/** SVG and PNG buttons for a figure. `toSvg` gives its markup. */
function exportButtons(name, toSvg) {
  async function save(format) {
    const url = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(await toSvg())}`;
    if (format === "svg") return download(url, `${name()}.svg`);
    const image = html("img", { src: url });
    await image.decode();
    const canvas = html("canvas", { width: 2 * image.width, height: 2 * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    download(canvas.toDataURL(), `${name()}.png`);
  }
  const button = (format) => html("button", { type: "button", click: () => save(format) }, format.toUpperCase());
  return html("div", { class: "export" }, button("svg"), button("png"));
}
