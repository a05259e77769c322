// Plays frames with their outlines, in step with the traces. The reports and the review page share it.
function svgChild(parent, tag, attributes = {}) {
  const child = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

class Viewer {
  // `root` holds the controls of viewer.html. `view` has times, size, pictures, outlines and doubted.
  constructor(root, traces, view) {
    Object.assign(this, { view, onshow: null, speed: 1, doubted: new Set(view.doubted) });
    const part = (name) => root.querySelector(`.${name}`);
    [this.stage, this.scrub, this.clock, this.button] = ["stage", "scrub", "clock", "play"].map(part);
    const [width, height] = view.size;
    this.stage.replaceChildren();
    this.stage.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
    this.image = svgChild(this.stage, "image", { x: -0.5, y: -0.5, width, height, preserveAspectRatio: "none" });
    this.polygons = Object.fromEntries(
      ["atrium", "ventricle"].map((chamber) => [chamber, svgChild(this.stage, "polygon", { class: chamber })]));
    this.cursors = [...traces.querySelectorAll(".chart > svg")].map((chart) => {
      chart.onclick = (event) => {
        const box = chart.getBoundingClientRect();
        this.goToTime(((event.clientX - box.left) / box.width) * view.times.at(-1));
      };
      return svgChild(chart, "line", { class: "cursor", y2: "100%" });
    });
    this.button.onclick = () => this.toggle();
    part("back").onclick = () => this.step(-1);
    part("forward").onclick = () => this.step(1);
    part("speed").onchange = ({ target }) => { this.speed = Number(target.value); };
    this.speed = Number(part("speed").value);
    this.scrub.oninput = () => this.goTo(this.frames[this.scrub.value]);
    this.pause();
  }

  // The frames that playing and stepping go through.
  use(frames, start = frames[0]) {
    this.frames = frames;
    this.scrub.max = frames.length - 1;
    this.show(start);
  }

  show(frame) {
    const { times, pictures, outlines } = this.view;
    this.frame = frame;
    this.stage.dataset.frame = frame;
    this.image.setAttribute("href", pictures[frame]);
    for (const [chamber, polygon] of Object.entries(this.polygons)) {
      polygon.setAttribute("points", (outlines[frame]?.[chamber] ?? []).join(" "));
      polygon.classList.toggle("doubted", this.doubted.has(frame));
    }
    this.scrub.value = this.frames.indexOf(frame);
    this.clock.textContent = `${times[frame].toFixed(2)} s · frame ${frame}`;
    const x = `${(100 * times[frame]) / times.at(-1)}%`;
    for (const cursor of this.cursors) for (const end of ["x1", "x2"]) cursor.setAttribute(end, x);
    this.onshow?.(frame);
  }

  goTo(frame) {
    this.pause();
    this.show(frame);
  }

  goToTime(time) {
    const apart = (frame) => Math.abs(this.view.times[frame] - time);
    this.goTo(this.frames.reduce((best, frame) => (apart(frame) < apart(best) ? frame : best)));
  }

  step(by) {
    this.goTo(this.frames.at((this.frames.indexOf(this.frame) + by) % this.frames.length));
  }

  toggle() {
    this.playing ? this.pause() : this.play();
  }

  pause() {
    cancelAnimationFrame(this.playing);
    this.playing = null;
    this.button.textContent = "Play";
  }

  play() {
    this.pause();
    this.button.textContent = "Pause";
    const { times } = this.view;
    let time = times[this.frame], last = performance.now();
    const tick = (now) => {
      time += (this.speed * Math.max(0, Math.min(now - last, 200))) / 1000;
      last = now;
      let frame = this.frames.find((one) => times[one] >= time);
      if (frame === undefined) time = times[(frame = this.frames[0])];
      if (frame !== this.frame) this.show(frame);
      this.playing = requestAnimationFrame(tick);
    };
    this.playing = requestAnimationFrame(tick);
  }
}
