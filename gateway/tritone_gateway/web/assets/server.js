// The page's side of the gateway: its state, and streams to it.

const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[ -~]+$/;
const ANSWER_MS = 5000;

/** One of "ready", "starting", "locked" and "unreachable", and the model's name if known. */
export async function checkServer(key) {
  const signal = AbortSignal.timeout(ANSWER_MS);
  try {
    const url = new URL("v1/models", document.baseURI);
    const headers = new Headers();
    if (HEADER_VALUE.test(key)) headers.set("Authorization", `Bearer ${key}`);
    else if (key) url.searchParams.set("api_key", key);
    const models = await fetch(url, { headers, signal });
    if (models.status === 401) return { state: "locked" };
    const model = models.ok ? (await models.json()).data[0]?.id : undefined;
    return { state: (await fetch("readyz", { signal })).ok ? "ready" : "starting", model };
  } catch {
    return { state: "unreachable" };
  }
}

/** One transcription. `finished` gives the seconds heard, or null after `cancel`, or rejects. */
export class Stream {
  #worker = new Worker(new URL("stream.worker.js", import.meta.url), { type: "module" });
  #resolve;

  constructor(key, options, onEvent) {
    this.finished = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      const fail = (message) => reject(new Error(message));
      this.#worker.onerror = () => explainRefusal(key).then(fail);
      this.#worker.onmessage = ({ data: event }) => {
        if (event.type === "done") resolve(event.duration);
        else if (event.type === "error") fail(event.message);
        else if (event.type === "refused") explainRefusal(key).then(fail);
        else onEvent(event);
      };
    }).finally(() => this.#worker.terminate());
    this.#worker.postMessage({ command: "open", ...address(key), options });
  }

  sendFile(file) {
    this.#worker.postMessage({ command: "sendFile", file });
  }

  /** A port that takes batches of samples at this rate, and then null. */
  openSource(rate) {
    const { port1: inlet, port2: outlet } = new MessageChannel();
    this.#worker.postMessage({ command: "listen", inlet, rate }, [inlet]);
    return outlet;
  }

  end() {
    this.#worker.postMessage({ command: "end" });
  }

  cancel() {
    this.#resolve(null);
  }
}

function address(key) {
  const url = new URL("v1/stream", document.baseURI.replace(/^http/, "ws"));
  // Proxies log addresses, so the key goes there only if it cannot be a subprotocol.
  if (SUBPROTOCOL.test(key)) return { url: url.href, protocols: ["bearer", key] };
  if (key) url.searchParams.set("api_key", key);
  return { url: url.href, protocols: [] };
}

/** A browser does not tell a page why a WebSocket's handshake failed. */
async function explainRefusal(key) {
  const { state } = await checkServer(key);
  if (state === "unreachable") return "the server cannot be reached";
  if (state === "locked") return key ? "the API key is not valid" : "this server needs an API key";
  return (
    "the WebSocket was refused. A proxy must pass WebSockets on, " +
    `and the server may need --allow-origin ${location.origin}`
  );
}
