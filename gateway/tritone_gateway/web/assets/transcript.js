// One recording or file on the page: its text, its playback and its exports.

import { languageName } from "./settings.js";
import { FORMATS, clock, placeWords } from "./text.js";

const LEAD_SECONDS = 0.15; // so that a word's first sound is not clipped
const COPIED_MS = 1500;

let playing; // only one transcript sounds at a time

export class Transcript {
  element = document.getElementById("transcript").content.firstElementChild.cloneNode(true);
  onRemove = () => {};
  removed = false;
  #name;
  #finals = [];
  #words = []; // those that have times, in order
  #partialSegment = -1;
  #heard;
  #nextMark;
  #audio = new Audio();

  /** `name` is that of its exports. */
  constructor(title, name) {
    this.#name = name;
    this.#part("h2").textContent = this.#part("h2").title = title;
    this.#part(".remove").onclick = () => this.#remove();
    this.#part(".play").onclick = () => (this.#audio.paused ? this.#play() : this.#audio.pause());
    this.#part(".finals").onclick = ({ target }) => {
      const start = target.closest("[data-start]")?.dataset.start;
      if (start && this.#audio.src && getSelection().isCollapsed) this.#play(Number(start));
    };
    this.#part(".copy").hidden = !navigator.clipboard;
    this.#part(".copy").onclick = ({ target }) => this.#copy(target);
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.onclick = () => this.#download(button.dataset.format);
    }
    this.#audio.onerror = () => this.#setPlayable(false);
    this.#audio.onplay = this.#audio.onpause = () => this.#showPlayback();
  }

  set status(text) {
    this.#part(".status").textContent = text;
  }

  setAudio(blob) {
    if (this.removed) return;
    this.#audio.preload = "metadata";
    this.#audio.src = URL.createObjectURL(blob);
    this.#setPlayable(true);
  }

  showProgress() {
    this.#part("progress").hidden = false;
  }

  /** Takes the events of `/v1/stream`. */
  show(event) {
    if (event.type === "partial") {
      this.#partialSegment = event.segment;
      this.#showPartial(event.text);
    } else if (event.type === "final") this.#addFinal(event);
    else if (event.type === "ready" && event.unsupported.length) {
      this.#note(`This model ignores: ${event.unsupported.join(", ")}.`);
    }
  }

  finish(seconds) {
    const languages = new Set(this.#finals.map((final) => final.language).filter(Boolean));
    this.status = [clock(seconds), ...[...languages].map(languageName)].join(" · ");
    if (!this.#finals.length) this.#note("No speech was found.");
    this.#end("done");
  }

  fail(sentence) {
    this.status = this.#finals.length ? "Incomplete" : "Failed";
    this.#part(".problem").textContent = sentence;
    this.#end("failed");
  }

  #end(state) {
    this.element.dataset.state = state;
    this.#part("progress").hidden = true;
    this.#showPartial("");
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #note(sentence) {
    this.#part(".note").textContent = sentence;
  }

  #setPlayable(playable) {
    this.#part(".play").disabled = !playable;
    this.element.classList.toggle("playable", playable);
  }

  #showPartial(text) {
    this.#part(".partial").hidden = !text;
    this.#part(".partial p").textContent = text;
  }

  #addFinal(final) {
    if (final.segment >= this.#partialSegment) this.#showPartial("");
    const { duration } = this.#audio;
    if (duration && duration < Infinity) this.#part("progress").value = final.end / duration;
    if (!final.text) return;
    this.#finals.push(final);
    this.#part(".exports").hidden = false;

    const line = create("p", { dir: "auto", lang: final.language ?? "" });
    let shown = 0;
    for (const { first, stop, start, end } of placeWords(final)) {
      if (start === null) continue;
      const span = create("span", { textContent: final.text.slice(first, stop) });
      span.dataset.start = start;
      line.append(final.text.slice(shown, first), span);
      this.#words.push({ start, end, span });
      shown = stop;
    }
    line.append(final.text.slice(shown));
    const segment = create("div", { className: "segment" });
    segment.dataset.start = final.start;
    segment.append(create("button", { className: "quiet", textContent: clock(final.start) }), line);
    this.#part(".finals").append(segment);
  }

  #play(seconds) {
    if (playing !== this.#audio) playing?.pause();
    playing = this.#audio;
    if (seconds !== undefined) this.#audio.currentTime = Math.max(0, seconds - LEAD_SECONDS);
    this.#audio.play().catch((error) => {
      if (error.name === "NotSupportedError") this.#note("This browser cannot play this file.");
    });
  }

  #showPlayback() {
    const { paused } = this.#audio;
    this.#part(".play").setAttribute("aria-label", paused ? "Play" : "Pause");
    this.#part(".play use").setAttribute("href", paused ? "#icon-play" : "#icon-pause");
    this.#markHeardWord();
  }

  #markHeardWord() {
    const { paused, currentTime } = this.#audio;
    const now = currentTime + LEAD_SECONDS + 0.001;
    const word = paused ? undefined : this.#words.findLast(({ start }) => start <= now);
    this.#heard?.classList.remove("heard");
    this.#heard = word && now < (word.end ?? word.start) + 0.5 ? word.span : undefined;
    this.#heard?.classList.add("heard");
    cancelAnimationFrame(this.#nextMark);
    if (!paused) this.#nextMark = requestAnimationFrame(() => this.#markHeardWord());
  }

  async #copy(button) {
    await navigator.clipboard.writeText(FORMATS.txt(this.#finals));
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  }

  #download(format) {
    const href = URL.createObjectURL(new Blob([FORMATS[format](this.#finals)]));
    create("a", { href, download: `${this.#name}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000); // Safari reads it after the click
  }

  #remove() {
    this.removed = true;
    this.onRemove();
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.pause();
    this.#audio.removeAttribute("src");
    this.#audio.load();
    this.element.remove();
  }
}

function create(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}
