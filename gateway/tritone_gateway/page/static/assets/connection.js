// In the worker: one WebSocket, which is sent some audio as fast as the server takes it.

import { RATE } from "./recording.js";

const MOST_UNSENT_BYTES = 1 << 20;
const POLL_MS = 20;

export class Connection {
  #audio;
  #socket;
  #post;
  #wake;

  /**
   * `audio` has a `size`, can be `read(offset)`, and may grow until it `isComplete`.
   * `from` skips so many seconds of a recording. The events' times still count from its start.
   */
  constructor(audio, { url, protocols, options, from }, post) {
    this.#audio = audio;
    this.#post = post;
    const socket = (this.#socket = new WebSocket(url, protocols));
    socket.onclose = () => this.#fail("refused", true);
    socket.onopen = () => {
      socket.onclose = () => this.#fail("lost", true);
      socket.send(JSON.stringify({ type: "start", ...options }));
    };
    socket.onmessage = ({ data }) => {
      const event = later(JSON.parse(data), from);
      if (event.type === "ready") {
        this.#send(2 * Math.round(from * RATE)).catch(() => this.#fail("unreadable", false));
      }
      post(event);
    };
  }

  /** There is more audio, or its end. */
  wake() {
    this.#wake?.();
  }

  close() {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.wake();
  }

  #fail(code, retryable) {
    this.close();
    this.#post({ type: "error", code, retryable });
  }

  async #send(offset) {
    const [audio, socket] = [this.#audio, this.#socket];
    while (socket.readyState === WebSocket.OPEN) {
      if (socket.bufferedAmount > MOST_UNSENT_BYTES) {
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      } else if (offset < audio.size) {
        const bytes = await audio.read(offset);
        offset += bytes.byteLength;
        socket.send(bytes);
      } else if (audio.isComplete) return socket.send(JSON.stringify({ type: "end" }));
      else await new Promise((resolve) => (this.#wake = resolve));
    }
  }
}

function later(event, seconds) {
  for (const timed of [event, ...(event.words ?? [])]) {
    for (const name of ["start", "end", "duration"]) {
      if (typeof timed[name] === "number") timed[name] += seconds;
    }
  }
  return event;
}
