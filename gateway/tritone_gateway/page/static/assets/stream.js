// One transcription, whose audio and socket are in a worker.

export class Stream {
  /** Gives the seconds heard, or null after `cancel`. Its error says if it is `retryable`. */
  finished;
  /** False if the worker could not run. Otherwise a source's audio outlasts the connection. */
  isAlive = true;
  #worker = new Worker(new URL("stream.worker.js", import.meta.url), { type: "module" });
  #outcome = Promise.withResolvers();
  #drained = Promise.withResolvers();

  constructor(server, options, onEvent) {
    const fail = (message, retryable = true) =>
      this.#outcome.reject(Object.assign(new Error(message), { retryable }));
    this.#worker.onerror = () => {
      this.isAlive = false;
      this.#drained.resolve();
      server.explainRefusal().then(fail);
    };
    this.#worker.onmessage = ({ data: event }) => {
      if (event.type === "done") this.#outcome.resolve(event.duration);
      else if (event.type === "error") fail(event.message, event.retryable);
      else if (event.type === "refused") server.explainRefusal().then(fail);
      else if (event.type === "drained") this.#drained.resolve();
      else onEvent(event);
    };
    this.#worker.postMessage({ command: "open", ...server.streamAddress, options });
    this.finished = this.#outcome.promise;
    this.finished.catch(() => server.check());
    Promise.allSettled([this.finished, this.#drained.promise]).then(() => this.#worker.terminate());
  }

  /** As the stream's only audio. */
  sendFile(file) {
    this.#drained.resolve();
    this.#worker.postMessage({ command: "sendFile", file });
    this.end();
  }

  /** A port that takes batches of samples at this rate, and then null. */
  openSource(rate, denoise) {
    const { port1: inlet, port2: outlet } = new MessageChannel();
    this.#worker.postMessage({ command: "listen", inlet, rate, denoise }, [inlet]);
    return outlet;
  }

  /** Resolves after the last `audio` event, whatever the server does. */
  end() {
    this.#worker.postMessage({ command: "end" });
    return this.#drained.promise;
  }

  cancel() {
    this.#outcome.resolve(null);
  }
}
