// Draws a card from its state, and passes its buttons on to it.

import { fromTemplate, keepingFocus, setText } from "./dom.js";
import { Lines } from "./lines.js";
import { failure, notes, status } from "./messages.js";
import { tickedMasks } from "./options.js";
import { Player } from "./player.js";
import { sentence } from "./text.js";

const COPIED_MS = 1500;

export class View {
  element = fromTemplate("card");
  #lines = new Lines(this.#part(".finals"));
  player = new Player(
    this.element,
    () => this.#lines.segments,
    () => (this.#part(".unplayable").hidden = false),
  );
  #card;
  #server;
  #nextDraw;

  constructor(card, server) {
    this.#card = card;
    this.#server = server;
    this.element.ariaLabel = this.#part("h2").textContent = this.#part("h2").title = card.title;
    this.#part(".copy").hidden = !navigator.clipboard;
    const actions = {
      ".retry": () => card.retry(),
      ".again": () => card.transcribe(),
      ".previous": () => card.showPreviousReading(),
      ".undo": () => card.reading.transcript.undo(),
      ".redo": () => card.reading.transcript.redo(),
      ".edit": () => card.toggleEditing(),
      ".copy": () => this.#copy(),
      "[data-format]": ({ target }) => card.saveText(target.dataset.format),
      ".save-audio": () => card.saveAudio(card.audio),
      ".save-original": () => card.saveAudio(card.original),
      ".save-masked": () => card.saveMaskedAudio(),
    };
    for (const [selector, act] of Object.entries(actions)) {
      for (const button of this.element.querySelectorAll(selector)) button.onclick = act;
    }
  }

  drawSoon() {
    this.#nextDraw ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#nextDraw);
    this.#nextDraw = undefined;
    keepingFocus(this.element, () => {
      this.#drawState(this.#card);
      this.#drawText(this.#card);
      this.#drawAudio(this.#card);
    });
  }

  #drawState(card) {
    const { state, hasEnded, heard, error } = card.reading;
    const { duration } = this.player;
    if (hasEnded) this.element.dataset.state = state;
    else delete this.element.dataset.state;
    setText(this.#part(".status"), status(card, duration, this.#server.offer));
    setText(this.#part(".note"), notes(card).join(" "));
    setText(this.#part(".export-problem"), sentence(card.exportError?.message));

    const progress = this.#show("progress", state === "running" && !card.isRecording);
    if (duration) progress.value = heard / duration;

    this.#show(".failure", error);
    setText(this.#part(".failure p"), error ? failure(card, this.#server) : "");
    const retry = this.#show(".retry", card.canRetry);
    setText(retry, error?.retryable ? "Retry" : "Retry with current settings");
  }

  #drawText(card) {
    const { transcript, partial, isTranslated } = card.reading;
    const isEditing = card.isEditing && card.hasText;
    this.element.classList.toggle("has-text", card.hasText);
    this.element.classList.toggle("editing", isEditing);
    setText(this.#part(".edit"), isEditing ? "Done" : "Edit");
    this.#show(".undo", transcript.canUndo);
    this.#show(".redo", transcript.canRedo);
    this.#show(".again", isEditing);
    this.#show(".previous", card.hasOtherReading);
    this.#lines.draw(transcript, isEditing, isTranslated ? "en" : undefined);

    const characters = [...(partial?.text ?? "")];
    const stable = characters.splice(0, partial?.stable ?? 0);
    this.#show(".partial", partial?.text);
    setText(this.#part(".stable"), stable.join(""));
    setText(this.#part(".unstable"), characters.join(""));
  }

  /** Each version has a button that says which it is. */
  #drawAudio(card) {
    const { state, isRedacted, wanted } = card.reading;
    const hasMask = isRedacted || tickedMasks(wanted).length;
    const offer = (selector, audio, kind) => {
      const button = this.#show(selector, audio);
      const label = [hasMask && "unmasked", kind, "audio"].filter(Boolean).join(" ");
      setText(button.lastElementChild, sentence(label).slice(0, -1));
      button.classList.toggle("unsaved", !card.isSaved(audio));
      button.title = card.isSaved(audio) ? "Saved" : "Not saved yet";
    };
    offer(".save-audio", card.stream && card.audio, card.original && "denoised");
    offer(".save-original", card.original, "original");
    const masked = this.#show(".save-masked", isRedacted && state === "done");
    setText(masked.lastElementChild, card.isMaskingAudio ? "Silencing…" : "Masked audio");
    masked.ariaDisabled = card.isMaskingAudio;
  }

  async #copy() {
    if (!(await this.#card.copy())) return;
    this.#part(".copy").textContent = "Copied";
    setTimeout(() => (this.#part(".copy").textContent = "Copy"), COPIED_MS);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #show(selector, isShown) {
    return Object.assign(this.#part(selector), { hidden: !isShown });
  }
}
