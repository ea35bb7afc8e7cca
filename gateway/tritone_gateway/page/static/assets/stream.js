// A file or a recording in its worker, and the connections that carry it, one after another.

// The gateway sends something every second. A file may starve the line, and can wait longer.
const SILENT_SECONDS = { live: 6, file: 20 };

export class Stream {
  /** How much has been recorded. */
  seconds = 0;
  isDenoiserMissing = false;
  /** Is given each frame that is recorded. */
  onAudio;
  #server;
  #worker = new Worker(new URL("stream.worker.js", import.meta.url), { type: "module" });
  #loaded = Promise.withResolvers();
  #recorded = Promise.withResolvers();
  #isRecording;
  #connection;
  #count = 0;

  /** Without a file it records, until its `end`. */
  constructor(server, file) {
    this.#server = server;
    this.#isRecording = !file;
    this.#worker.onerror = () => {
      this.#loaded.resolve(false);
      this.#connection?.take({ type: "error", code: "refused", retryable: true });
    };
    this.#worker.onmessage = ({ data: event }) => this.#take(event);
    if (file) this.#worker.postMessage({ command: "load", file });
  }

  /** Resolves to whether the worker could be fetched. A recording needs no server after that. */
  get loaded() {
    return this.#loaded.promise;
  }

  /** Gives `onEvent` all but the last event, "done" or "error", to which it resolves. */
  transcribe({ options, from }, signal, onEvent) {
    const { promise, resolve } = Promise.withResolvers();
    const id = ++this.#count;
    const patience = SILENT_SECONDS[options.recording ? "file" : "live"];
    let silent = 0; // counted in ticks, so that a page that was held up blames nobody
    const watch = setInterval(() => {
      if (++silent > patience) close({ type: "error", code: "lost", retryable: true });
    }, 1000);
    const close = (last) => {
      clearInterval(watch);
      signal.onabort = this.#connection = null;
      this.#worker.postMessage({ command: "disconnect" });
      this.#endIfIdle();
      resolve(last);
    };
    const take = (event) => {
      silent = 0;
      (["done", "error"].includes(event.type) ? close : onEvent)(event);
    };
    signal.onabort = () => close();
    this.#connection = { id, take };
    const request = { id, ...this.#server.streamAddress, options, from };
    this.#worker.postMessage({ command: "connect", ...request });
    return promise;
  }

  /** A port that takes batches of samples at this rate, and then null. */
  openSource(rate) {
    const { port1: inlet, port2: outlet } = new MessageChannel();
    this.#worker.postMessage({ command: "listen", inlet, rate }, [inlet]);
    return outlet;
  }

  denoise(isWanted) {
    this.#worker.postMessage({ command: "denoise", isWanted });
  }

  /** Resolves to the recording's `audio` and its `original`, whatever the server does. */
  end() {
    this.#worker.postMessage({ command: "end" });
    return this.#recorded.promise;
  }

  /** The worker goes once no connection needs it. */
  release() {
    this.#isRecording = false;
    this.#endIfIdle();
  }

  #take(event) {
    if (event.type === "loaded") this.#loaded.resolve(true);
    else if (event.type === "recorded") this.#recorded.resolve(event);
    else if (event.type === "notDenoised") this.isDenoiserMissing = true;
    else if (event.type === "audio") {
      this.seconds = event.seconds;
      this.onAudio(event.pcm);
    } else if (event.connection === this.#connection?.id) this.#connection.take(event);
  }

  #endIfIdle() {
    if (!this.#isRecording && !this.#connection) this.#worker.terminate();
  }
}
