"use strict";
const BATCH = 60;
const byId = (id) => document.getElementById(id);
const [grid, viewer, search, filter, sort, reverse] =
  ["cards", "viewer", "search", "filter", "sort", "reverse"].map(byId);
const dots = [...document.querySelectorAll("circle")];
const cases = [...grid.children].map((card, rank) => ({
  card,
  rank,
  name: card.dataset.case,
  keys: JSON.parse(card.dataset.keys),
  words: [...card.querySelectorAll("mark")].map((mark) => mark.textContent),
}));
const names = new Intl.Collator("en", { numeric: true });
let shown = [];
let viewed = 0;

// Cases without a value come last in both directions.
function compare(a, b) {
  const sign = reverse.checked ? -1 : 1;
  if (sort.value === "rank") return sign * (a.rank - b.rank);
  if (sort.value === "name") return sign * names.compare(a.name, b.name);
  const [x, y] = [a.keys[sort.value], b.keys[sort.value]];
  return (x === null) - (y === null) || sign * (x - y);
}

function update() {
  const text = search.value.trim().toLowerCase();
  shown = cases
    .filter((one) => one.name.toLowerCase().includes(text))
    .filter((one) => !filter.value || one.words.includes(filter.value))
    .sort(compare);
  const kept = new Set(shown.map((one) => one.name));
  for (const dot of dots) dot.classList.toggle("hidden", !kept.has(dot.dataset.case));
  byId("count").value = `${shown.length} of ${cases.length}`;
  grid.replaceChildren();
  showMore();
}

const nearTheEnd = new IntersectionObserver(
  (entries) => entries.at(-1).isIntersecting && showMore(),
  { rootMargin: "800px" },
);

function showMore() {
  const count = grid.childElementCount;
  grid.append(...shown.slice(count, count + BATCH).map((one) => one.card));
  nearTheEnd.disconnect();
  if (grid.childElementCount < shown.length) nearTheEnd.observe(grid.lastElementChild);
}

function view(index) {
  if (!shown[index]) return;
  viewed = index;
  byId("viewed").replaceChildren(shown[index].card.cloneNode(true));
  byId("position").value = `${index + 1} of ${shown.length}`;
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === shown.length - 1;
  if (!viewer.open) viewer.showModal();
}

search.addEventListener("input", update);
for (const control of [filter, sort, reverse]) control.addEventListener("change", update);
byId("previous").addEventListener("click", () => view(viewed - 1));
byId("next").addEventListener("click", () => view(viewed + 1));
byId("close").addEventListener("click", () => viewer.close());
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (viewer.open && step) view(viewed + step);
});
document.addEventListener("click", (event) => {
  const target = event.target.closest("circle, #cards .picture");
  if (!target || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const name = target.closest("[data-case]").dataset.case;
  view(shown.findIndex((one) => one.name === name));
});
// A dot gets its tooltip when first pointed at, which spares thousands of elements.
byId("charts").addEventListener("pointerover", ({ target }) => {
  if (!target.matches("circle:empty")) return;
  const title = document.createElementNS(target.namespaceURI, "title");
  title.textContent = target.dataset.case;
  target.append(title);
});
// A browser restores the controls after a reload, and only then says that the page is shown.
window.addEventListener("pageshow", update);
update();
grid.classList.add("ready");
