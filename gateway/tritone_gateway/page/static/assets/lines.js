// A transcript's lines on the page. However many there are, Tab stops at only one of them.

import { Segment } from "./segment.js";

const STEPS = { ArrowUp: -1, ArrowDown: 1 };

export class Lines {
  segments = [];
  #list;
  #drawn = {};
  #current; // the segment whose buttons Tab reaches

  constructor(list) {
    this.#list = list;
    list.addEventListener("focusin", ({ target }) => {
      this.#makeCurrent(this.segments.find(({ element }) => element.contains(target)));
    });
    list.onkeydown = (event) => {
      if (!(event.key in STEPS) || !event.target.matches(".time, .speaker button")) return;
      event.preventDefault();
      const shown = this.segments.filter(({ element }) => element.offsetParent);
      shown[shown.indexOf(this.#current) + STEPS[event.key]]?.focus();
    };
  }

  /** `language` is that of a translation. */
  draw(transcript, isEditing, language) {
    const { lines } = transcript;
    if (lines === this.#drawn.lines && isEditing === this.#drawn.isEditing) return;
    this.#drawn = { lines, isEditing };
    const old = new Map(this.segments.map((segment) => [segment.line.id, segment]));
    const segmentOf = (line) => old.get(line.id) ?? new Segment(line, transcript, language);
    this.segments = lines.map(segmentOf);
    for (const { id } of lines) old.delete(id);
    for (const { element } of old.values()) element.remove();

    // While editing, each line is a turn of its own, so that it alone can go to another speaker.
    let turn = [];
    lines.forEach((line, index) => {
      const { element } = this.segments[index];
      if (!element.parentNode && index) this.segments[index - 1].element.after(element);
      else if (!element.parentNode) this.#list.prepend(element);
      const isShown = isEditing || line.text;
      if (isShown && (isEditing || line.speaker !== turn[0]?.speaker)) turn = [];
      if (isShown) turn.push(line);
      this.segments[index].draw(line, line.name && turn[0] === line ? turn : undefined, isEditing);
    });
    const shown = this.segments.filter(({ line }) => isEditing || line.text);
    if (!shown.includes(this.#current)) this.#makeCurrent(shown[0]);
  }

  #makeCurrent(segment) {
    this.#current?.setReachable(false);
    this.#current = segment;
    segment?.setReachable(true);
  }
}
