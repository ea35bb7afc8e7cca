// One line on the page, whose words can be clicked or corrected.

import { placeWords } from "./corrections.js";
import { create, fromTemplate, setText } from "./dom.js";
import { colour, openSpeakerMenu } from "./speakers.js";
import { clock, oneLine } from "./text.js";

export class Segment {
  element = fromTemplate("segment");
  line;
  /** Those that have times, each with its `span`. */
  words = [];
  #speaker = this.element.querySelector(".speaker");
  #label = this.#speaker.firstElementChild;
  #split = this.element.querySelector(".split");
  #time = this.element.querySelector(".time");
  #text = this.element.querySelector("p");
  #turn;
  #drawnWords;
  #caret = 0; // where it was when the line was last left

  constructor(line, transcript, language) {
    this.line = line;
    this.#time.textContent = clock(line.start);
    this.#time.dataset.start = this.#text.dataset.start = line.start;
    this.#text.lang = language ?? line.language ?? "";
    this.#label.onclick = () => {
      openSpeakerMenu(this.element, this.#turn, transcript, () => this.focus());
    };
    this.#split.onclick = () => {
      if (transcript.split(this.line, this.#caret)) {
        this.element.nextElementSibling.querySelector(".speaker button").focus();
      } else this.#text.focus();
    };

    let visit;
    this.#text.onfocus = () => (visit = {});
    this.#text.oninput = () => transcript.correct(this.line, this.#text.innerText, visit);
    this.#text.onblur = () => {
      this.#caret = this.#findCaret();
      this.#drawWords();
    };
    this.#text.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") transcript.abandon(visit);
      this.#time.focus();
      getSelection().removeAllRanges();
    };
  }

  /** `turn` has the lines that its speaker's label stands for, if it is to have one. */
  draw(line, turn, isEditing) {
    this.line = line;
    this.#turn = turn;
    this.element.classList.toggle("empty", !line.text);
    if (!turn) this.#speaker.remove();
    else if (!this.#speaker.parentNode) this.element.prepend(this.#speaker);
    if (turn) setText(colour(this.#label, line.speaker), line.name);
    this.#split.hidden = !(turn && isEditing);

    this.#text.contentEditable = isEditing ? "plaintext-only" : "inherit";
    this.#text.role = isEditing ? "textbox" : null;
    this.#text.ariaLabel = isEditing ? `Text at ${clock(line.start)}` : null;
    const isBeingTyped = document.activeElement === this.#text;
    if (!isBeingTyped || oneLine(this.#text.innerText) !== line.text) this.#drawWords();
  }

  focus() {
    (this.#turn && this.line.text ? this.#label : this.#time).focus();
  }

  setReachable(isReachable) {
    for (const button of [this.#label, this.#split, this.#time]) button.tabIndex = isReachable - 1;
  }

  #findCaret() {
    const { focusNode, focusOffset } = getSelection();
    if (!this.#text.contains(focusNode)) return this.#caret;
    const before = new Range();
    before.setStart(this.#text, 0);
    before.setEnd(focusNode, focusOffset);
    return oneLine(`${before}`).length;
  }

  #drawWords() {
    const { text, words } = this.line;
    if (words === this.#drawnWords && text === this.#text.textContent) return;
    this.#drawnWords = words;
    let shown = 0;
    this.words = [];
    this.#text.replaceChildren();
    for (const { first, stop, start, end } of placeWords(this.line)) {
      if (start === null) continue;
      const span = create("span", { textContent: text.slice(first, stop) });
      span.dataset.start = start;
      this.#text.append(text.slice(shown, first), span);
      this.words.push({ start, end, span });
      shown = stop;
    }
    this.#text.append(text.slice(shown));
  }
}
