// One heart: its recording, traces and numbers, and the tools that correct it.
const byId = (id) => document.getElementById(id);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

async function call(address, sent) {
  const options = sent && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(sent) };
  const response = await fetch(address, options).catch(() => {
    throw new Error("stavos review is no longer running. Every decision before this one is saved.");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const keyOf = (card) => `${card.recording}/${card.heart}`;
const glances = new Map();

function glance(card) {
  const key = `${keyOf(card)} ${card.made}`;
  if (!glances.has(key)) {
    glances.set(key, call(`${keyOf(card)}/glance`));
    glances.get(key).catch(() => glances.delete(key));
    if (glances.size > 400) glances.delete(glances.keys().next().value);
  }
  return glances.get(key);
}

function addTags(parent, card) {
  const { status, flags } = card.summary, excluded = card.excluded || card.excluded_by_map;
  const tags = [[status, status], ...flags.map((flag) => [flag, ""])];
  if (card.corrected) tags.push(["corrected", "corrected"]);
  if (card.accepted) tags.push(["accepted", "accepted"]);
  for (const [text, kind] of tags) parent.append(add(parent, "span", text.replaceAll("_", " "), `tag ${kind}`), " ");
  if (excluded) parent.append(add(parent, "span", `excluded: ${excluded}`, "tag excluded"), " ");
}

function showNumbers({ summary: s }) {
  const length = (name) => (s[`${name}_um`] ? [s[`${name}_um`], "µm"] : [s[`${name}_px`], "px"]);
  const rows = [
    ["Heart rate", s.heart_rate_bpm, "bpm"], ["Atrial rate", s.atrial_rate_bpm, "bpm"],
    ["EF", s.ef_percent, `% (${s.ef_low_percent?.toFixed(0)} to ${s.ef_high_percent?.toFixed(0)})`],
    ["FS", s.fs_minor_percent, "%"], ["Diameter, full", ...length("edd")], ["Diameter, empty", ...length("esd")],
    ["Atrial area change", s.atrial_fac_percent, "%"], ["AV delay", s.av_delay_ms, "ms"],
  ];
  byId("numbers").replaceChildren();
  for (const [label, value, unit] of rows.filter((row) => row[1] !== undefined)) {
    const pair = add(byId("numbers"), "div");
    add(pair, "dt", label);
    add(pair, "dd", `${value.toFixed(1)} ${unit}`);
  }
}

const heartView = {
  stage: byId("viewer").querySelector(".stage"),

  // The report's few frames show at once, and the whole recording follows if it is at hand.
  async open(card, title, sentences) {
    const same = this.card?.recording === card.recording, fresh = !same || this.card.heart !== card.heart || this.card.made !== card.made;
    this.card = card;
    byId("title").textContent = title;
    byId("verdict").replaceChildren();
    addTags(byId("verdict"), card);
    byId("verdict").append([card.summary.reason, ...card.summary.flags.map((flag) => sentences[flag])].filter(Boolean).join(" "));
    showNumbers(card);
    this.button("undo").disabled = !card.can_undo;
    if (!fresh) return this.allow(this.whyNot);
    const opening = (this.opening = Symbol()), kept = same && this.whole;
    if (!same) scrollTo(0, 0);
    this.cancel();
    this.whole = false;
    this.allow("…");
    try {
      const view = await glance(card);
      if (this.opening !== opening) return;
      this.describe(view);
      if (!kept) this.watch(view, Object.keys(view.pictures).map(Number), view.stretches[0].frames[0], [view.size[0] / 2, view.size[0] / 2, view.size[0]], true);
      await new Promise((resolve) => setTimeout(resolve, kept ? 0 : 150)); // not for a heart that is only passed
      if (this.opening !== opening) return;
      const { outlines, why_not } = await call(`${keyOf(card)}/whole`);
      const pictures = view.times.map((_, frame) => `${card.recording}/frames/${frame}.jpg`);
      await Object.assign(new Image(), { src: pictures[this.viewer.frame] }).decode();
      if (this.opening !== opening) return;
      this.watch({ ...view, size: view.frame_size, pictures, outlines }, [...pictures.keys()], this.viewer.frame, view.window, this.viewer.playing);
      this.whole = true;
      this.allow(why_not);
      this.fetchAhead(pictures, opening);
    } catch (error) {
      if (this.opening !== opening) return;
      if (this.shown !== opening) this.describe(null);
      this.allow(card.summary.status === "failed" ? "It could not be analysed." : error.message);
    }
  },

  close() {
    this.cancel();
    this.viewer?.pause();
    this.card = this.opening = null;
  },

  button: (action) => document.querySelector(`[data-do=${action}]`),

  allow(whyNot) {
    this.whyNot = whyNot;
    for (const button of byId("correcting").querySelectorAll("button")) button.disabled = Boolean(whyNot);
    this.button("automatic").disabled ||= !this.card.corrected;
    byId("why-not").textContent = whyNot && whyNot !== "…" ? `This heart can be accepted or excluded, but not corrected. ${whyNot}` : "";
  },

  describe(view) {
    this.view = view;
    this.shown = view && this.opening;
    byId("viewer").hidden = !view;
    byId("traces").innerHTML = view?.charts ?? ""; // drawn by the server, which escapes all text
    byId("mmode").hidden = !view?.has_mmode;
    if (view?.has_mmode) byId("mmode").querySelector("img").src = `${keyOf(this.card)}/mmode.png?${this.card.seen}`;
    const [beats, events] = [view?.beats ?? [], view?.events ?? []];
    byId("beat").replaceChildren(...beats.map((_, index) => new Option(`Beat ${index + 1}`, index)));
    byId("event").replaceChildren(new Option("Go to an event…", ""), ...events.map((one) => new Option(`${one.label} at ${one.time_s.toFixed(1)} s`, one.time_s)));
    for (const part of [byId("beat"), this.button("diastole"), this.button("systole")]) part.hidden = !beats.length;
    byId("event").hidden = !events.length;
  },

  watch(view, frames, start, [x, y, side], playing) {
    this.viewer?.pause();
    for (const cursor of byId("traces").querySelectorAll(".cursor")) cursor.remove();
    this.viewer = new Viewer(byId("viewer"), byId("traces"), view);
    this.viewer.onshow = (frame) => this.editor && frame !== this.editor.frame && this.edit(this.editor.chamber);
    this.viewer.use(frames, start);
    Object.assign(this, { centre: [x, y], side, size: view.size });
    this.adjust();
    if (playing) this.viewer.play();
  },

  async fetchAhead(pictures, opening) {
    this.held = [];
    for (let step = 0; step < Math.min(pictures.length, 900) && this.opening === opening; step++) {
      this.held.push(Object.assign(new Image(), { src: pictures[(this.viewer.frame + step) % pictures.length] }));
      await new Promise((resolve) => { this.held.at(-1).onload = this.held.at(-1).onerror = resolve; });
    }
  },

  // At 0 the zoom shows the whole frame, and at 0.7 the heart.
  adjust() {
    if (!this.viewer) return;
    const zoom = Number(byId("zoom").value), widest = Math.max(...this.size, this.side), near = Math.min(1, zoom / 0.7);
    const side = (widest * (this.side / widest) ** near) / (1 + 6 * Math.max(0, zoom - 0.7));
    const [x, y] = this.centre.map((value, axis) => near * value + ((1 - near) * this.size[axis]) / 2 - side / 2);
    this.stage.setAttribute("viewBox", `${x} ${y} ${side} ${side}`);
    this.viewer.image.style.filter = `brightness(${byId("light").value}) contrast(${byId("contrast").value})`;
    this.stage.classList.toggle("bare", !byId("outlined").checked);
    this.editor?.draw();
  },

  // To end-diastole (0) or end-systole (1) of the chosen beat, or of the next if that is shown.
  jump(phase, onwards = true) {
    const { beats, times } = this.view ?? {}, menu = byId("beat");
    if (!beats?.length) return;
    if (onwards && this.viewer.frame === beats[menu.selectedIndex][phase]) menu.selectedIndex = (menu.selectedIndex + 1) % beats.length;
    if (this.viewer.frames.includes(beats[menu.selectedIndex][phase])) this.viewer.goTo(beats[menu.selectedIndex][phase]);
    else this.viewer.goToTime(times[this.view.stills.at(-phase).frame]);
  },

  edit(chamber) {
    if (this.whyNot) return;
    this.cancel();
    this.viewer.pause();
    const { frame, view } = this.viewer;
    this.editor = new Editor(this.stage, chamber, frame, view.outlines[frame]?.[chamber] ?? []);
    this.prompt(`Drag the dots onto the ${chamber}'s outer wall, or draw round it anew.`, true);
  },

  point() {
    this.cancel();
    this.pointing = true;
    byId("zoom").value = 0;
    this.adjust();
    this.prompt("Click the heart that was missed.", false);
  },

  prompt(hint, canApply) {
    byId("hint").textContent = hint;
    byId("editing").hidden = !hint;
    byId("correcting").hidden = Boolean(hint);
    this.button("apply").hidden = !canApply;
    this.stage.classList.toggle("drawing", Boolean(hint));
  },

  cancel() {
    this.editor?.close();
    this.editor = this.pointing = null;
    this.prompt("");
  },

  press(down) {
    const start = stagePoint(this.stage, down);
    if (this.editor) return this.editor.press(down);
    if (this.pointing) {
      byId("zoom").value = 0.7;
      return decide("add", { frame: this.viewer.frame, points: [start] });
    }
    follow(this.stage, down, (move) => {
      const now = stagePoint(this.stage, move);
      this.centre = this.centre.map((value, axis) => value + start[axis] - now[axis]);
      this.adjust();
    });
  },
};

heartView.stage.onpointerdown = (down) => heartView.press(down);
heartView.stage.onwheel = (event) => {
  event.preventDefault();
  byId("zoom").value -= Math.sign(event.deltaY) / 20;
  heartView.adjust();
};
for (const id of ["zoom", "contrast", "light", "outlined"]) byId(id).oninput = () => heartView.adjust();
byId("beat").onchange = () => heartView.jump(0, false);
byId("event").onchange = ({ target }) => {
  heartView.viewer.goToTime(Number(target.value));
  target.value = "";
};
