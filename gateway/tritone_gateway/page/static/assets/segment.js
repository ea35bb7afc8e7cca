// One final on the page, whose words can be clicked or corrected.

import { corrected, placeWords } from "./corrections.js";
import { create } from "./dom.js";
import { clock } from "./text.js";

export class Segment {
  element = create("div", { className: "segment" });
  /** With the user's corrections. */
  final;
  /** Those that have times, each with its `span`. */
  words = [];
  #line = create("p", { dir: "auto" });

  constructor(heard, language, onCorrected) {
    this.final = heard;
    this.element.dataset.start = heard.start;
    const time = create("button", { className: "quiet", textContent: clock(heard.start) });
    this.element.append(time, this.#line);
    this.#line.lang = language ?? "";
    this.#draw();

    let before;
    this.#line.onfocus = () => (before = this.final);
    this.#line.oninput = () => {
      this.final = corrected(heard, this.#line.innerText);
      onCorrected();
    };
    this.#line.onblur = () => this.final === before || this.#draw();
    this.#line.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") this.final = before;
      time.focus();
      getSelection().removeAllRanges();
      this.#draw();
    };
  }

  set editable(editable) {
    this.#line.contentEditable = editable ? "plaintext-only" : "inherit";
    this.#line.role = editable ? "textbox" : null;
    this.#line.ariaLabel = editable ? `Text at ${clock(this.final.start)}` : null;
  }

  #draw() {
    const { text } = this.final;
    let shown = 0;
    this.words = [];
    this.#line.replaceChildren();
    for (const { first, stop, start, end } of placeWords(this.final)) {
      if (start === null) continue;
      const span = create("span", { textContent: text.slice(first, stop) });
      span.dataset.start = start;
      this.#line.append(text.slice(shown, first), span);
      this.words.push({ start, end, span });
      shown = stop;
    }
    this.#line.append(text.slice(shown));
  }
}
