// The microphone's recent level, as bars that scroll to the left.

const FLOOR_DB = -55;
const BAR_PX = 3;
const PITCH_PX = 6;
const MOST_BARS = 200;

export class Meter {
  #canvas;
  #levels = [];
  #drawing = false;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#redraw();
  }

  add(pcm) {
    const power = pcm.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / pcm.length;
    const level = Math.max(0, 1 - (10 * Math.log10(power)) / FLOOR_DB);
    this.#levels = [level, ...this.#levels.slice(0, MOST_BARS)];
    this.#redraw();
  }

  clear() {
    this.#levels = [];
    this.#redraw();
  }

  #redraw() {
    if (!this.#drawing) requestAnimationFrame(() => this.#draw());
    this.#drawing = true;
  }

  #draw() {
    this.#drawing = false;
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.setAttribute("aria-valuenow", Math.round(100 * (this.#levels[0] ?? 0)));
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillStyle = getComputedStyle(canvas).color;
    for (let age = 0, x = width - BAR_PX; x >= 0; age++, x -= PITCH_PX) {
      const length = Math.max(BAR_PX, height * (this.#levels[age] ?? 0) ** 1.2);
      pen.roundRect(x, (height - length) / 2, BAR_PX, length, BAR_PX);
    }
    pen.fill();
  }
}
