const byId = (id) => document.getElementById(id);
const MARKS = { no_beat: "✕", empty: "○", unreliable: "?", failed: "!" };
// Viridis: ordered by lightness, so it reads the same to the colour-blind.
const RAMP = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function colour(share) {
  const place = share * (RAMP.length - 1), low = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[low].map((part, i) => Math.round(part + (place - low) * (RAMP[low + 1][i] - part)))})`;
}

function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

// All that the page shows follows from its address, so that Back, Forward and a bookmark work.
function state() {
  const stated = new URLSearchParams(location.hash.slice(1));
  const well = wells.find(({ name }) => name === stated.get("well"));
  const chosen = (id, own) => {
    const values = [...byId(id).options].map(({ value }) => value);
    return [own, stated.get(id), values[0]].find((one) => values.includes(one));
  };
  return { well, metric: chosen("metric"), which: chosen("which", well?.plate), loop: chosen("loop", well && String(well.loop)) };
}

function go(changes) {
  const { well, ...rest } = { ...state(), ...changes };
  location.hash = new URLSearchParams(well ? { ...rest, well: well.name } : rest);
}

function choose(well) {
  addEventListener("hashchange", () => byId("opened").scrollIntoView({ block: "nearest" }), { once: true });
  go({ well, which: well.plate, loop: String(well.loop) });
  byId("opened").scrollIntoView({ block: "nearest" });
}

function showWell(well) {
  byId("opened").hidden = !well;
  const notes = well ? [well.name, well.treatment, well.excluded && `excluded: ${well.excluded}`, well.status === "failed" && well.reason] : [];
  byId("chosen").textContent = notes.filter(Boolean).join(" · ");
  if (well && byId("well")?.getAttribute("src") === well.link) return;
  // A frame that went to another page would add a step of its own to the history.
  byId("well")?.remove();
  if (well && well.status !== "failed") {
    const frame = Object.assign(document.createElement("iframe"), { id: "well", name: `well${Math.random()}`, title: well.name, src: well.link });
    byId("opened").append(frame);
  }
}

function draw() {
  const now = state(), plate = byId("plate"), cells = new Map(), focused = document.activeElement.dataset.name;
  for (const id of MENUS) byId(id).value = now[id];
  const at = byId("metric").selectedIndex;
  const shown = wells.filter((well) => String(well.loop) === now.loop && well.plate === now.which);
  const values = shown.map((well) => well.values[at]).filter((value) => value !== null);
  const low = Math.min(...values), high = Math.max(...values);
  byId("low").textContent = values.length ? short.format(low) : "";
  byId("high").textContent = values.length ? short.format(high) : "";
  plate.replaceChildren();
  plate.style.gridTemplateColumns = "repeat(auto-fill, minmax(150px, 1fr))";
  const onPlate = shown.every((well) => well.cell);
  if (onPlate) {
    plate.style.gridTemplateColumns = `16px repeat(${layout.columns}, minmax(var(--least), 90px))`;
    for (let column = 0; column <= layout.columns; column++) add(plate, "span", column || "");
    [...layout.rows].forEach((letter, row) => {
      add(plate, "span", letter);
      for (let column = 0; column < layout.columns; column++) cells.set(`${row},${column}`, add(plate, "div"));
    });
  }
  for (const well of shown) {
    const value = well.values[at], hit = well.hits.includes(now.metric);
    const number = value === null ? "n/a" : short.format(value);
    const mark = (MARKS[well.status] ?? number + (well.flags.length ? "*" : "")) + (well.reviewed === "corrected" ? "✎" : "");
    const button = add(cells.get(String(well.cell)) ?? add(plate, "div"), "button", onPlate ? mark : `${well.name}: ${mark}`);
    const kinds = { control: well.control, hit, excluded: well.excluded };
    for (const [kind, is] of Object.entries({ ...kinds, chosen: well === now.well })) button.classList.toggle(kind, Boolean(is));
    const words = [well.name, well.treatment, well.status in MARKS ? well.status.replace("_", " ") : number];
    button.setAttribute("aria-label", [...words, ...Object.keys(kinds).filter((kind) => kinds[kind])].filter(Boolean).join(", "));
    button.dataset.name = well.name;
    button.title = [well.name, well.treatment, well.reason].filter(Boolean).join("\n");
    button.onclick = () => choose(well);
    if (well.name === focused) button.focus({ preventScroll: true });
    if (value !== null) {
      const share = high > low ? (value - low) / (high - low) : 0.5;
      Object.assign(button.style, { background: colour(share), color: share < 0.55 ? "white" : "black" });
    }
  }
  showWell(now.well);
}

const MENUS = ["metric", "which", "loop"];
for (const [metric, label] of layout.metrics) byId("metric").add(new Option(label, metric));
for (const plate of new Set(wells.map((well) => well.plate))) byId("which").add(new Option(plate, plate));
for (const loop of [...new Set(wells.map((well) => well.loop))].sort((a, b) => a - b)) byId("loop").add(new Option(String(loop)));
for (const id of MENUS) {
  byId(id).parentNode.hidden = id !== "metric" && byId(id).length < 2;
  byId(id).onchange = () => {
    // The open well follows to its other loop, and closes where there is none.
    const now = { ...state(), [id]: byId(id).value };
    const same = (one) => one.cell && String(one.cell) === String(now.well?.cell) && one.plate === now.which && String(one.loop) === now.loop;
    go({ ...now, well: id === "metric" ? now.well : id === "loop" ? wells.find(same) : undefined });
  };
}
for (const link of document.querySelectorAll("[data-well]")) {
  link.onclick = (event) => {
    event.preventDefault();
    choose(wells.find(({ name }) => name === link.dataset.well));
  };
}
byId("scale").style.background = `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`)})`;
onhashchange = onpageshow = draw;
draw();

document.querySelectorAll("#hits th").forEach((heading, column) => {
  heading.onclick = () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1, body = byId("hits").tBodies[0];
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    }));
  };
});
