// One transcription of a card's audio with one choice of settings, over as many tries as it takes.

import { Transcript } from "./transcript.js";

export class Reading {
  transcript = new Transcript();
  /** One of "waiting", "running", "done" and "failed". */
  state = "waiting";
  /** Stays until the server has accepted another try. */
  error;
  /** The server's last `ready` event. */
  ready;
  /** The seconds that the server has heard. */
  heard = 0;
  #partial;
  #lastFinal = 0; // when it ended

  /** `wanted` are the settings. One that `isLive` was begun while the microphone was on. */
  constructor(wanted, isLive) {
    this.wanted = wanted;
    this.isLive = isLive;
  }

  get hasEnded() {
    return this.state === "done" || this.state === "failed";
  }

  /** It failed, and the same request may well succeed. */
  get isInterrupted() {
    return this.state === "failed" && this.error.retryable;
  }

  get isUnderWay() {
    return !this.hasEnded || this.isInterrupted;
  }

  get isRedacted() {
    return this.ready?.settings.redact.length > 0;
  }

  get isTranslated() {
    return this.ready?.settings.task === "translate" && !this.ready.unsupported.includes("task");
  }

  /** None while the server goes over what is already on the page. */
  get partial() {
    return this.state === "running" && this.heard >= this.#lastFinal ? this.#partial : undefined;
  }

  /**
   * Begins a try, and gives the second from which to send the audio. Masks and speakers depend
   * on all that was said before, which a new stream knows only if it hears that again.
   */
  begin({ redact, speakers }) {
    const canSkip = this.isLive && !redact.length && !speakers;
    this.transcript.expectRepeats();
    this.state = "running";
    this.#partial = undefined;
    this.heard = canSkip ? this.#lastFinal : 0;
    return this.heard;
  }

  /** Takes the events of a stream. */
  take(event) {
    if (event.type === "ready") [this.ready, this.error] = [event, undefined];
    else if (event.type === "partial") this.#partial = event;
    else if (event.type === "final") this.#takeFinal(event);
    else if (event.type === "heard") this.heard = Math.max(this.heard, event.duration);
    else if (event.type === "done") [this.state, this.heard] = ["done", event.duration];
    else if (event.type === "error") [this.state, this.error] = ["failed", event];
  }

  #takeFinal(final) {
    if (final.segment >= this.#partial?.segment) this.#partial = undefined;
    this.heard = Math.max(this.heard, final.end);
    this.#lastFinal = Math.max(this.#lastFinal, final.end);
    if (final.text) this.transcript.add(final);
  }
}
