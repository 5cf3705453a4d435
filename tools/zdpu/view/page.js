// SPDX-License-Identifier: MIT
// Names from the model are only ever read and written as textContent.
"use strict";

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const rows = findAll("#layers tbody tr");
const graph = find("#graph svg");

function sortBy(heading) {
  const isFigure = heading.classList.contains("figure");
  const column = heading.cellIndex;
  const before = heading.getAttribute("aria-sort");
  // The costliest layers are the interesting ones, so figures start from the largest.
  const descending = before ? before === "ascending" : isFigure && column > 0;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = (a, b) =>
    isFigure ? a.dataset.value - b.dataset.value : collator.compare(a.textContent, b.textContent);

  findAll("#layers th").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const sign = descending ? -1 : 1;
  const sorted = [...rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
  find("#layers tbody").append(...sorted);
}

function filterBy(text) {
  for (const row of rows) {
    const words = [row.title, ...[...row.cells].map((cell) => cell.textContent)].join("\n");
    row.hidden = !words.toLowerCase().includes(text.toLowerCase());
  }
}

// Scrolls the element's own pane, and leaves the page where it is.
function reveal(element) {
  const pane = element.closest(".scroll");
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  if (inner.top < outer.top + 30 || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - outer.top - outer.height / 2;
  if (inner.left < outer.left || inner.right > outer.right - 15)
    pane.scrollLeft += inner.left - outer.left - Math.max(outer.width - inner.width, 0) / 2;
}

// In a large graph, a box stands for the layers from its own up to the next box.
function boxOf(layer) {
  for (; layer >= 0; layer--) {
    const box = find(`#l${layer}`);
    if (box) return box;
  }
}

function choose(layer) {
  const bars = findAll(`rect[data-layer="${layer}"]`);
  const others = [rows[layer], boxOf(layer)].filter(Boolean);
  findAll(".chosen").forEach((element) => element.classList.remove("chosen"));
  [...bars, ...others].forEach((element) => element.classList.add("chosen"));
  [...bars.slice(0, 1), ...others].forEach(reveal);
}

function layerAt(target) {
  const element = target.closest("[data-layer], #graph .node[id^=l]");
  return element ? Number(element.dataset.layer ?? element.id.slice(1)) : null;
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (layerAt(target) !== null) choose(layerAt(target));
});
find("#filter").addEventListener("input", ({ target }) => filterBy(target.value));
find("#tracks").addEventListener("mouseover", ({ target }) => {
  const row = rows[layerAt(target)];
  if (row) find("#pointed").textContent = `${row.cells[1].firstChild.textContent}: ${row.cells[5].textContent}`;
});
find("#timeline-zoom").addEventListener("input", ({ target }) => {
  find("#tracks").style.width = `${100 * 2 ** target.value}%`;
});

if (graph) {
  const zoom = find("#graph-zoom");
  const width = graph.viewBox.baseVal.width;
  const applyZoom = () => (graph.style.width = `${width * 2 ** zoom.value}px`);
  // Fit the pane, unless the text would become too small to read.
  zoom.value = Math.max(-0.3, Math.min(0.2, Math.log2(find("#graph").clientWidth / width) - 0.1));
  zoom.addEventListener("input", applyZoom);
  applyZoom();
  if (find("#i0")) reveal(find("#i0"));
}
