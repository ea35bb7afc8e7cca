// One recording or file on the page: its text, its state and its buttons.

import { download, fromTemplate } from "./dom.js";
import { Player } from "./player.js";
import { Segment } from "./segment.js";
import { Speakers } from "./speakers.js";
import { clock, languageName, sentence } from "./text.js";

const COPIED_MS = 1500;

export class Transcript {
  element = fromTemplate("transcript");
  removeButton = this.#part(".remove");
  isRemoved = false;
  isEdited = false;
  /** It failed, and the same request may well succeed. */
  isInterrupted = false;
  onRemove;
  onRestore;
  onRetryChange;
  #name;
  #server;
  #segments = [];
  #speakers = new Speakers(() => this.#edited());
  #player = new Player(this.element, () => this.#segments);
  #partialSegment = -1;
  #applied = []; // what the server does to the words, for the status
  #unsaved = new Set(); // of "text" and "audio"
  #retry;

  /** `name` is that of its exports. */
  constructor({ title, name }, server) {
    this.title = this.#part("h2").textContent = this.#part("h2").title = title;
    this.#name = name;
    this.#server = server;
    this.#player.onUnplayable = () => this.note("This browser cannot play this file.");
    this.#part(".retry").onclick = () => this.retry();
    this.#part(".edit").onclick = () => this.#setEditing(!this.#isEditing);
    this.#part(".copy").hidden = !navigator.clipboard;
    this.#part(".copy").onclick = ({ target }) => this.#export(() => this.#copy(target));
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.onclick = () => this.#export(() => this.#save(button.dataset.format));
    }
  }

  get hasText() {
    return this.#segments.length > 0;
  }

  get hasEnded() {
    return "state" in this.element.dataset;
  }

  /** Whether closing the page would lose something. */
  get holdsWork() {
    return !this.hasEnded || this.isInterrupted || this.#unsaved.size > 0;
  }

  set status(text) {
    this.#part(".status").textContent = text;
  }

  note(text) {
    this.#part(".note").textContent = text;
  }

  /** `original` is a denoised recording with its noise. */
  setAudio({ audio, original }) {
    this.#player.load(audio, original);
    if (audio instanceof File) return;
    this.#unsaved.add("audio");
    this.#part(".save-audio").hidden = false;
    this.#part(".save-audio").onclick = () => {
      download(this.#player.audio, `${this.#name}${this.#player.isOriginal ? "-original" : ""}.wav`);
      this.#unsaved.delete("audio");
    };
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
    else if (event.type === "ready") this.#showSettings(event);
  }

  finish(seconds) {
    const languages = new Set(this.#segments.map(({ final }) => final.language).filter(Boolean));
    const names = [...languages].map((tag) => languageName(tag, this.#server.offer));
    this.status = [clock(seconds), ...names, ...this.#applied].join(" · ");
    if (!this.hasText) this.note("No speech was found.");
    this.#end("done");
  }

  fail(error, retry) {
    this.status = this.hasText ? "Incomplete" : "Failed";
    this.#part(".failure").hidden = false;
    this.#part(".failure p").textContent = sentence(error.message);
    this.#part(".retry").textContent = error.retryable ? "Retry" : "Retry with current settings";
    this.#setRetry(retry, error.retryable);
    this.#end("failed");
  }

  retry() {
    const retry = this.#retry;
    this.#setRetry(undefined);
    retry();
  }

  setRemoved(isRemoved) {
    this.isRemoved = isRemoved;
    this.#player.pause();
    (isRemoved ? this.onRemove : this.onRestore)?.();
  }

  dispose() {
    this.#player.dispose();
    this.element.remove();
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #end(state) {
    this.element.dataset.state = state;
    this.#part("progress").hidden = true;
    this.#showPartial("");
  }

  #setRetry(retry, retryable) {
    this.#retry = retry;
    this.#part(".retry").hidden = !retry;
    this.isInterrupted = Boolean(retry && retryable);
    this.onRetryChange?.();
  }

  #showSettings({ settings, unsupported, unspellable_hotwords: unspellable }) {
    const ignored = unsupported.map((name) =>
      name === "hotwords" && unspellable ? `the hotwords ${unspellable.join(", ")}` : name,
    );
    if (ignored.length) this.note(`This model ignores: ${ignored.join(", ")}.`);
    if (this.#server.offer?.models.length > 1) this.#applied.push(settings.model);
    if (settings.task === "translate" && !unsupported.includes("task")) {
      this.#applied.push("Translated");
    }
    if (settings.redact.length) this.#applied.push("Redacted");
  }

  #showPartial(text) {
    this.#part(".partial").hidden = !text;
    this.#part(".partial p").textContent = text;
  }

  #addFinal(final) {
    if (final.segment >= this.#partialSegment) this.#showPartial("");
    const { duration } = this.#player;
    if (duration && duration < Infinity) this.#part("progress").value = final.end / duration;
    if (!final.text) return;

    const language = this.#applied.includes("Translated") ? "en" : final.language;
    const segment = new Segment(final, language, () => this.#edited());
    segment.editable = this.#isEditing;
    if (final.speaker !== undefined && final.speaker !== this.#segments.at(-1)?.final.speaker) {
      this.#part(".finals").append(this.#speakers.label(final.speaker));
    }
    this.#part(".finals").append(segment.element);
    this.#segments.push(segment);
    this.#unsaved.add("text");
    this.element.classList.add("has-text");
  }

  get #isEditing() {
    return this.element.classList.contains("editing");
  }

  #setEditing(editing) {
    this.element.classList.toggle("editing", editing);
    this.#part(".edit").textContent = editing ? "Done" : "Edit";
    for (const segment of this.#segments) segment.editable = editing;
  }

  #edited() {
    this.isEdited = true;
    this.#unsaved.add("text");
  }

  get #finals() {
    return this.#segments.map(({ final }) => final).filter(({ text }) => text);
  }

  get #plainText() {
    const { names } = this.#speakers;
    const label = (speaker) => (speaker in names ? `[${names[speaker]}] ` : "");
    return this.#finals.map(({ speaker, text }) => `${label(speaker)}${text}\n`).join("");
  }

  async #export(write) {
    const problem = this.#part(".export-problem");
    problem.textContent = "";
    this.#unsaved.delete("text");
    try {
      await write();
    } catch (error) {
      this.#unsaved.add("text");
      problem.textContent = sentence(error.message);
    }
  }

  async #copy(button) {
    await navigator.clipboard.writeText(this.#plainText);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  }

  async #save(format) {
    const transcript = { format, finals: this.#finals, names: this.#speakers.names };
    const text = format === "txt" ? this.#plainText : await this.#server.subtitles(transcript);
    download(new Blob([text]), `${this.#name}.${format}`);
  }
}
