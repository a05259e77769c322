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

function choose(well, button) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  button.classList.add("chosen");
  const failed = well.status === "failed";
  byId("chosen").textContent = [well.name, well.treatment, failed && well.reason].filter(Boolean).join(" · ");
  byId("well").hidden = failed;
  if (!failed) byId("well").src = well.link;
}

function drawPlate() {
  const metric = byId("metric").value, plate = byId("plate"), cells = new Map();
  const shown = wells.filter((well) => String(well.loop) === byId("loop").value);
  const values = shown.map((well) => well.values[metric]).filter((value) => value !== null);
  const low = Math.min(...values), high = Math.max(...values);
  byId("low").textContent = values.length ? short.format(low) : "";
  byId("high").textContent = values.length ? short.format(high) : "";
  plate.replaceChildren();
  plate.style.gridTemplateColumns = "repeat(auto-fill, 130px)";
  if (shown.some((well) => well.cell)) {
    plate.style.gridTemplateColumns = `20px repeat(${layout.columns}, 1fr)`;
    for (let column = 0; column <= layout.columns; column++) add(plate, "span", column || "");
    [...layout.rows].forEach((letter, row) => {
      add(plate, "span", letter);
      for (let column = 0; column < layout.columns; column++) cells.set(`${row},${column}`, add(plate, "div"));
    });
  }
  for (const well of shown) {
    const value = well.values[metric];
    const mark = MARKS[well.status] ?? (value === null ? "n/a" : short.format(value)) + (well.flags.length ? "*" : "");
    const button = add(cells.get(String(well.cell)) ?? add(plate, "div"), "button", well.cell ? mark : `${well.name} ${mark}`);
    button.dataset.name = well.name;
    button.title = [well.name, well.treatment, well.reason].filter(Boolean).join("\n");
    button.onclick = () => choose(well, button);
    if (value !== null) {
      const share = high > low ? (value - low) / (high - low) : 0.5;
      Object.assign(button.style, { background: colour(share), color: share < 0.55 ? "white" : "black" });
    }
  }
}

for (const [metric, label] of layout.metrics) byId("metric").add(new Option(label, metric));
for (const loop of new Set(wells.map((well) => well.loop))) byId("loop").add(new Option(String(loop)));
byId("scale").style.background = `linear-gradient(to right, ${RAMP.map((stop) => `rgb(${stop})`)})`;
byId("metric").onchange = byId("loop").onchange = drawPlate;
drawPlate();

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
