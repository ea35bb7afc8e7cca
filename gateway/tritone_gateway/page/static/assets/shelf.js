// The list of cards, and those that were removed from it and can be brought back.

import { Card } from "./card.js";
import { byId, keepingFocus, onSingleClick, setText } from "./dom.js";

const FOLLOW_PX = 60; // a reader this near the end is following it

export class Shelf {
  onChange;
  #server;
  #settings;
  #cards = new Set();
  #removed = []; // each with a node that holds its place
  #lastUsed;

  constructor(server, settings) {
    this.#server = server;
    this.#settings = settings;
    settings.onChange = () => this.#cards.forEach((card) => card.applyMasks());
    byId("undo").onclick = () => this.#restore();
    onSingleClick(byId("forget"), () => this.#forget());
    byId("retry-all").onclick = () => this.interrupted.forEach((card) => card.retry());
    document.addEventListener("keydown", (event) => this.#undoOrRedo(event));
    this.#followCaptions(byId("scroller"));
  }

  /** Removed cards count for as long as they can be brought back. */
  get holdsWork() {
    return [...this.#cards].some((card) => card.holdsWork);
  }

  get interrupted() {
    return this.#shown.filter(({ reading }) => reading.isInterrupted);
  }

  /** Whether a recording is without its captions, even while the next try is being made. */
  get isCutOff() {
    return this.#shown.some((card) => card.isRecording && card.reading.error?.retryable);
  }

  add(source) {
    const card = new Card(source, this.#server, this.#settings);
    onSingleClick(card.element.querySelector(".remove"), () => this.#remove(card));
    card.element.addEventListener("focusin", () => (this.#lastUsed = card));
    byId("transcripts").append(card.element);
    card.transcribe();
    card.onChange = () => this.#showBars();
    this.#cards.add(card);
    byId("scroller").scrollTop = byId("scroller").scrollHeight;
    return card;
  }

  showServer() {
    for (const card of this.#cards) card.showServer();
  }

  get #shown() {
    return [...this.#cards].filter((card) => !card.isRemoved);
  }

  /** Only the reader's own scrolling stops it, not a change in the room that there is. */
  #followCaptions(scroller) {
    let [isFollowing, top] = [true, 0];
    scroller.onscroll = () => {
      const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
      isFollowing = below < FOLLOW_PX || (isFollowing && scroller.scrollTop >= top);
      top = scroller.scrollTop;
    };
    const observer = new ResizeObserver(() => {
      const last = this.#shown.at(-1);
      const hasCaptions = last?.reading.isLive && !last.isEditing;
      if (isFollowing && hasCaptions) scroller.scrollTop = scroller.scrollHeight;
      top = scroller.scrollTop; // its scroll event comes a frame later, perhaps in less room
    });
    for (const element of [scroller, byId("transcripts")]) observer.observe(element);
  }

  #undoOrRedo(event) {
    const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
    if (!["z", "y"].includes(key) || event.target.matches("input, textarea")) return;
    if (!this.#shown.includes(this.#lastUsed)) return;
    event.preventDefault();
    const { transcript } = this.#lastUsed.reading;
    if (key === "y" || event.shiftKey) transcript.redo();
    else transcript.undo();
  }

  #remove(card) {
    const place = new Comment();
    card.element.replaceWith(place);
    this.#removed.push({ card, place });
    card.setRemoved(true);
    byId("undo").focus();
  }

  #restore() {
    const { card, place } = this.#removed.pop();
    place.replaceWith(card.element);
    card.element.querySelector(".remove").focus();
    card.setRemoved(false);
  }

  #forget() {
    for (const { card, place } of this.#removed.splice(0)) {
      place.remove();
      card.dispose();
      this.#cards.delete(card);
    }
    this.#showBars();
  }

  #showBars() {
    const last = this.#removed.at(-1)?.card;
    // Dismiss drops them all. The count comes first, since a long title is cut short.
    const others = this.#removed.length > 1 ? `${this.#removed.length} transcripts, last ` : "";
    const { length } = this.interrupted;
    keepingFocus(byId("open"), () => {
      byId("removed").hidden = !last;
      byId("interrupted").hidden = length < 2;
    });
    setText(byId("removed").querySelector("p"), last ? `Removed ${others}${last.title}` : "");
    setText(byId("interrupted").querySelector("p"), `${length} transcripts did not finish`);
    this.onChange();
  }
}
