// Drag or redraw an outline on the viewer's stage. Points are [x, y] in the frame's pixels.
function stagePoint(stage, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
  return [x, y];
}

function follow(stage, down, onmove, onend = () => {}) {
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = onmove;
  stage.onlostpointercapture = () => {
    stage.onpointermove = stage.onlostpointercapture = null;
    onend();
  };
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

// So many points, evenly spaced round a closed path.
function evenly(path, count) {
  const closed = [...path, path[0]], along = [0];
  for (let i = 1; i < closed.length; i++) along.push(along[i - 1] + distance(closed[i - 1], closed[i]));
  return Array.from({ length: count }, (_, step) => {
    const at = (step / count) * along.at(-1), i = along.findIndex((length) => length > at);
    const share = (at - along[i - 1]) / (along[i] - along[i - 1]);
    return closed[i - 1].map((start, axis) => start + share * (closed[i][axis] - start));
  });
}

class Editor {
  constructor(stage, chamber, frame, points) {
    Object.assign(this, { stage, chamber, frame, points });
    this.group = svgChild(stage, "g");
    this.draw();
  }

  draw(points = this.points, handles = true) {
    this.group.replaceChildren();
    svgChild(this.group, "polygon", { class: "draft", points: points.join(" ") });
    const r = 6 / this.stage.getScreenCTM().a;
    points.forEach(([cx, cy], i) => handles && i % 2 === 0 && svgChild(this.group, "circle", { class: "handle", cx, cy, r }));
  }

  press(down) {
    const start = stagePoint(this.stage, down), before = this.points, scale = this.stage.getScreenCTM().a;
    const apart = before.map((point) => distance(point, start) * scale), nearest = Math.min(...apart);
    if (nearest < (down.pointerType === "touch" ? 22 : 12)) {
      // The neighbours follow, less and less, so that the wall stays smooth. With Shift, all do.
      const held = apart.indexOf(nearest), count = before.length;
      follow(this.stage, down, (move) => {
        const now = stagePoint(this.stage, move);
        this.points = before.map((point, i) => {
          const steps = Math.min(Math.abs(i - held), count - Math.abs(i - held));
          const share = down.shiftKey ? 1 : Math.exp(-((steps / 3) ** 2));
          return point.map((value, axis) => value + share * (now[axis] - start[axis]));
        });
        this.draw();
      });
      return;
    }
    const path = [start];
    follow(this.stage, down, (move) => {
      path.push(stagePoint(this.stage, move));
      this.draw(path, false);
    }, () => {
      if (path.length > 2 && path.some((point) => distance(point, start) * scale > 15)) this.points = evenly(path, 32);
      this.draw();
    });
  }

  close() {
    this.group.remove();
  }
}
