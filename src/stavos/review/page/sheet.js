// The contact sheet, the decisions and the keys. What is shown follows from the page's address.
const FILTERS = ["show", "flag", "plate", "group"], PAGE = 48;
const SHOWN = {
  "": ["All hearts", () => true],
  open: ["Not yet reviewed", (card) => !isReviewed(card)],
  accepted: ["Accepted", (card) => card.accepted],
  excluded: ["Excluded", (card) => card.excluded],
  corrected: ["Corrected", (card) => card.corrected],
};
const isReviewed = (card) => Boolean(card.accepted || card.excluded || card.corrected);
const elements = new Map(), ranks = new Map(), decidedHere = [];
let cards = [], sentences = {}, listed = [], current = null, room = PAGE, decisions = null, queue = Promise.resolve(), waiting = 0;

const stated = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
const cardOf = (key) => cards.find((card) => keyOf(card) === key);

function go(changes, replace = false) {
  const all = { ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...changes };
  history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value))}`);
  draw();
}

function say(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
  clearTimeout(say.timer);
  say.timer = setTimeout(() => { byId("message").hidden = true; }, 8000);
}

// A well's name may tell its treatment, so a blind review goes by the order of doubt.
function nameOf(card) {
  const name = stated("blind") ? `No. ${ranks.get(card.recording).number}` : card.name;
  return name + (card.summary.heart_count > 1 ? `, heart ${card.heart}` : "");
}

// A recording keeps its place on the sheet when it is corrected.
function take(all) {
  for (const card of [...all].sort((a, b) => b.doubt - a.doubt)) {
    if (!ranks.has(card.recording)) ranks.set(card.recording, { number: ranks.size + 1 });
  }
  cards = all.sort((a, b) => ranks.get(a.recording).number - ranks.get(b.recording).number || a.heart - b.heart);
  const distinct = (values) => [...new Set(values)].filter(Boolean).sort().map((one) => [one, one.replaceAll("_", " ")]);
  const options = {
    show: Object.entries(SHOWN).map(([value, [label]]) => [value, label]),
    flag: [["", "Any verdict or flag"], ...distinct(cards.flatMap(({ summary }) => [summary.status, ...summary.flags]))],
    plate: [["", "Every plate"], ...distinct(cards.map((card) => card.plate))],
    group: [["", "Every group"], ...distinct(cards.map((card) => card.group))],
  };
  for (const id of FILTERS) byId(id).replaceChildren(...options[id].map(([value, label]) => new Option(label, value)));
  byId("reasons").replaceChildren(...[...new Set(cards.map((card) => card.excluded))].filter(Boolean).map((one) => new Option(one)));
}

async function load() {
  const answer = await call("hearts");
  sentences = answer.sentences;
  take(answer.cards);
  draw();
}

function addPictures(element, view) {
  for (const { label, frame } of view.stills) {
    const still = add(element.querySelector(".stills"), "div", "", "still");
    Object.assign(add(still, "img"), { src: view.pictures[frame], alt: label });
    const outlines = svgChild(still, "svg", { viewBox: `-0.5 -0.5 ${view.size.join(" ")}` });
    for (const [chamber, points] of Object.entries(view.outlines[frame])) {
      svgChild(outlines, "polygon", { class: chamber + (view.doubted.includes(frame) ? " doubted" : ""), points: points.join(" ") });
    }
    add(still, "span", label);
  }
  for (const { values, range: [low, high] } of view.traces.slice(0, 1)) {
    const points = values.map((value, i) => (value === null ? "|" : `${view.times[i] / view.times.at(-1)},${(high - value) / (high - low)}`));
    for (const run of points.join(" ").split("|").filter((one) => one.trim())) svgChild(element.querySelector(".spark"), "polyline", { points: run });
  }
}

const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    if (target.id === "more") {
      if (room < listed.length) draw((room += PAGE));
      continue;
    }
    inSight.unobserve(target);
    const fail = (error) => add(target.querySelector(".stills"), "p", target.card.summary.status === "failed" ? target.card.summary.reason : error.message, "note");
    glance(target.card).then((view) => addPictures(target, view), fail);
  }
}, { rootMargin: "500px" });

function elementOf(card) {
  const key = keyOf(card), look = JSON.stringify([card, stated("blind")]);
  if (elements.get(key)?.look !== look) {
    const element = Object.assign(document.createElement("article"), { className: "card", tabIndex: 0, card, look });
    element.dataset.key = key;
    element.classList.toggle("is-excluded", Boolean(card.excluded || card.excluded_by_map));
    const head = add(element, "div", "", "head"), { heart_rate_bpm: rate, ef_percent: ef } = card.summary;
    add(head, "b", nameOf(card));
    add(head, "span", stated("blind") ? "" : card.group, "note");
    add(element, "div", "", "stills");
    svgChild(element, "svg", { class: "spark", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
    const tags = add(element, "div", "", "tags");
    add(tags, "span", [rate && `${rate.toFixed(0)} bpm`, ef && `EF ${ef.toFixed(0)} %`].filter(Boolean).join(" · "));
    addTags(tags, card);
    element.onclick = () => go({ heart: key });
    element.onfocus = () => mark(key);
    elements.set(key, element);
    inSight.observe(element);
  }
  return elements.get(key);
}

function mark(key) {
  current = key;
  document.querySelector(".current")?.classList.remove("current");
  elements.get(key)?.classList.add("current");
}

function draw() {
  const blind = Boolean(stated("blind")), opened = cardOf(stated("heart"));
  byId("blind").checked = blind;
  for (const id of FILTERS) {
    byId(id).value = stated(id);
    byId(id).hidden = byId(id).length < 2 || (blind && ["plate", "group"].includes(id));
  }
  const fits = (card, id) => byId(id).hidden || !byId(id).value || card[id] === byId(id).value;
  listed = cards.filter((card) => SHOWN[byId("show").value][1](card) && fits(card, "plate") && fits(card, "group")
    && ["", card.summary.status, ...card.summary.flags].includes(byId("flag").value));
  byId("progress").textContent = `${cards.filter(isReviewed).length} of ${cards.length} reviewed`;
  byId("sheet-view").hidden = Boolean(opened);
  byId("heart-view").hidden = !opened;
  if (opened) {
    current = keyOf(opened);
    heartView.open(opened, [nameOf(opened), !blind && opened.group].filter(Boolean).join(" · "), sentences);
    if (neighbour(1) !== current) glance(cardOf(neighbour(1))).catch(() => {});
    return;
  }
  heartView.close();
  const at = Math.max(0, listed.findIndex((card) => keyOf(card) === current));
  room = Math.max(room, at + 12);
  const wanted = listed.slice(0, room).map(elementOf), sheet = byId("sheet");
  if (wanted.length !== sheet.children.length || wanted.some((one, i) => one !== sheet.children[i])) sheet.replaceChildren(...wanted);
  byId("more").textContent = listed.length ? "" : "No heart fits these filters.";
  mark(listed[at] && keyOf(listed[at]));
}

function neighbour(by) {
  const at = listed.findIndex((card) => keyOf(card) === current);
  return listed.length ? keyOf(listed[Math.max(0, Math.min(listed.length - 1, at + by))]) : current;
}

function moveTo(key) {
  current = key;
  stated("heart") ? go({ heart: key }, true) : draw();
  if (!stated("heart")) elements.get(current)?.focus();
}

// Decisions are sent in their order, so that keys can be pressed faster than they are saved.
function decide(action, details = {}, key = current) {
  if (!cardOf(key)) return;
  const { recording, heart } = cardOf(key);
  heartView.cancel();
  document.body.classList.toggle("busy", ++waiting > 0);
  queue = queue.then(async () => {
    try {
      const { seen } = cards.find((card) => card.recording === recording);
      const answer = await call("decide", { action, recording, heart, seen, ...details });
      decisions += 1;
      if (action !== "undo") decidedHere.push(`${recording}/${answer.heart}`);
      take([...cards.filter((card) => card.recording !== recording), ...answer.cards]);
      stated("heart") === key ? go({ heart: `${recording}/${answer.heart}` }, true) : draw();
    } catch (error) {
      say(error.message);
      await load().catch(() => {});
    }
    document.body.classList.toggle("busy", --waiting > 0);
  });
}

function judge(action, details) {
  decide(action, details);
  moveTo(neighbour(1));
}

const ACTIONS = {
  accept: () => judge("accept"),
  exclude() {
    if (!cardOf(current)) return;
    byId("excluded-name").textContent = nameOf(cardOf(current));
    byId("excluding").showModal();
    byId("reason").select();
  },
  confirm() {
    if (!byId("reason").value.trim()) return byId("reason").focus();
    byId("excluding").close();
    judge("exclude", { reason: byId("reason").value });
  },
  dismiss: () => document.querySelector("dialog[open]").close(),
  // Of the heart in view if it has a decision, and otherwise of the one that was decided last.
  undo: () => queue.then(() => {
    const own = stated("heart") && cardOf(current).can_undo, last = own ? decidedHere.lastIndexOf(current) : decidedHere.length - 1;
    const key = (last < 0 ? current : decidedHere.splice(last, 1)[0]) ?? current;
    moveTo(key);
    decide("undo", {}, key);
  }),
  next: () => moveTo(neighbour(1)),
  previous: () => moveTo(neighbour(-1)),
  close() {
    go({ heart: "" });
    elements.get(current)?.focus();
  },
  ventricle: () => heartView.edit("ventricle"),
  atrium: () => heartView.edit("atrium"),
  apply() {
    const { chamber, frame, points } = heartView.editor;
    points.length ? decide("correct", { chamber, frame, points }) : say(`Draw round the ${chamber} first.`);
  },
  cancel: () => heartView.cancel(),
  add: () => heartView.point(),
  swap: () => decide("swap"),
  remove: () => decide("remove"),
  automatic: () => decide("automatic"),
  diastole: () => heartView.jump(0),
  systole: () => heartView.jump(1),
};

function keys() {
  const shared = { a: ACTIONS.accept, x: ACTIONS.exclude, u: ACTIONS.undo, j: ACTIONS.next, k: ACTIONS.previous, b: () => byId("blind").click() };
  if (!stated("heart")) {
    const columns = getComputedStyle(byId("sheet")).gridTemplateColumns.split(" ").length;
    const [arrowdown, arrowup] = [columns, -columns].map((by) => () => moveTo(neighbour(by)));
    return { ...shared, arrowright: ACTIONS.next, arrowleft: ACTIONS.previous, arrowdown, arrowup, enter: () => go({ heart: current }) };
  }
  const { viewer, editor, pointing } = heartView;
  const looking = {
    arrowright: () => viewer?.step(1), arrowleft: () => viewer?.step(-1), o: () => byId("outlined").click(),
    d: ACTIONS.diastole, s: ACTIONS.systole, v: ACTIONS.ventricle, t: ACTIONS.atrium,
  };
  if (editor || pointing) return { ...looking, enter: editor && ACTIONS.apply, escape: ACTIONS.cancel };
  return { ...shared, ...looking, " ": () => viewer?.toggle(), arrowdown: ACTIONS.next, arrowup: ACTIONS.previous, escape: ACTIONS.close };
}

onkeydown = (event) => {
  const key = event.key.toLowerCase(), control = event.target.matches("select, input, button");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inDialog = document.querySelector("dialog[open]");
  const action = inDialog ? key === "enter" && event.target.id === "reason" && ACTIONS.confirm : keys()[key];
  const itsOwn = control && !inDialog && (event.target.matches("button") ? [" ", "enter"].includes(key) : key.length > 1 && key !== "escape");
  if (!action || itsOwn) return;
  event.preventDefault();
  action();
};
// A control that was clicked leaves the keys to the page.
onclick = ({ target, detail }) => detail && target.matches("button, input[type=checkbox], input[type=range]") && target.blur();
for (const button of document.querySelectorAll("[data-do]")) button.onclick = ACTIONS[button.dataset.do];
for (const id of FILTERS) byId(id).onchange = () => go({ [id]: byId(id).value });
byId("blind").onchange = () => go({ blind: byId("blind").checked && "1" }, true);
byId("help").onclick = () => byId("helping").showModal();
onpopstate = draw;
onbeforeunload = (event) => { if (waiting) event.preventDefault(); };
inSight.observe(byId("more"));

// Another tab's decisions show here too.
async function poll() {
  const before = decisions, status = await call("status").catch(() => null);
  if (status && !waiting && before === decisions) {
    byId("tables").textContent = status.error ? `The tables lag behind: ${status.error}` : status.refreshing ? "Updating the tables…" : "";
    if (status.decisions !== decisions) await load().then(() => { decisions = status.decisions; }, (error) => say(error.message));
  }
  setTimeout(poll, 1500);
}
poll().then(() => cards.length === 1 && !location.hash && go({ heart: keyOf(cards[0]) }, true));
