// The list of transcripts, and those that were removed from it and can be brought back.

import { byId } from "./dom.js";
import { Transcript } from "./card.js";

const MOST_REMOVED = 20;
const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PX = 22;
const FOLLOW_PX = 60; // a reader this near the end is following it

export class Shelf {
  #server;
  #transcripts = new Set();
  #removed = []; // each with a node that holds its place
  #lastClick; // on a ×

  constructor(server) {
    this.#server = server;
    byId("undo").onclick = () => this.#restore();
    byId("forget").onclick = (click) => this.#repeats(click) || this.#forget(this.#removed.length);
    byId("retry-all").onclick = () => this.#interrupted.forEach((each) => each.retry());
  }

  get holdsWork() {
    return [...this.#transcripts].some((each) => !each.isRemoved && each.holdsWork);
  }

  /** At the end, or right after `earlier`. */
  add(job, earlier) {
    const transcript = new Transcript(job, this.#server);
    transcript.onRetryChange = () => this.#showBars();
    transcript.removeButton.onclick = (click) => this.#repeats(click) || this.#remove(transcript);
    this.#transcripts.add(transcript);
    if (earlier) earlier.element.after(transcript.element);
    else {
      byId("transcripts").append(transcript.element);
      byId("scroller").scrollTop = byId("scroller").scrollHeight;
    }
    return transcript;
  }

  /** For good. */
  discard(transcript) {
    this.#removed.find((each) => each.transcript === transcript)?.place.remove();
    this.#removed = this.#removed.filter((each) => each.transcript !== transcript);
    this.#transcripts.delete(transcript);
    transcript.dispose();
    this.#showBars();
  }

  keepingEndInView(change) {
    const scroller = byId("scroller");
    const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    change();
    if (below < FOLLOW_PX) scroller.scrollTop = scroller.scrollHeight;
  }

  get #interrupted() {
    return [...this.#transcripts].filter((each) => !each.isRemoved && each.isInterrupted);
  }

  /** After half a double-click, another × is under the pointer. Not all browsers count on. */
  #repeats(click) {
    const last = this.#lastClick;
    this.#lastClick = click;
    if (click.detail !== 1 || !last) return click.detail > 1; // 0 is the keyboard
    const moved = Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY);
    return click.timeStamp - last.timeStamp < DOUBLE_CLICK_MS && moved < DOUBLE_CLICK_PX;
  }

  #remove(transcript) {
    const place = new Comment();
    transcript.element.replaceWith(place);
    transcript.setRemoved(true);
    this.#removed.push({ transcript, place });
    this.#forget(this.#removed.length - MOST_REMOVED);
    this.#showBars();
    byId("undo").focus();
  }

  #restore() {
    const { transcript, place } = this.#removed.pop();
    place.replaceWith(transcript.element);
    transcript.removeButton.focus();
    transcript.setRemoved(false);
    this.#showBars();
  }

  #forget(oldest) {
    for (const { transcript } of this.#removed.slice(0, Math.max(0, oldest))) {
      this.discard(transcript);
    }
  }

  #showBars() {
    const last = this.#removed.at(-1)?.transcript;
    byId("removed").hidden = !last;
    byId("removed").querySelector("p").textContent = last ? `Removed ${last.title}` : "";
    const { length } = this.#interrupted;
    byId("interrupted").hidden = length < 2;
    byId("interrupted").querySelector("p").textContent = `${length} transcripts did not finish`;
  }
}
