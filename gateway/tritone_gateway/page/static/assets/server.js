// The page's side of the gateway: whether it answers, what it offers, and its subtitles.

const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[ -~]+$/;
const CHECK_MS = 3000;
const ANSWER_MS = 4000;
const SUBTITLES_MS = 20_000;

export const UNREACHABLE = "the server cannot be reached";

export class Server {
  /** One of "connecting", "ready", "starting", "locked" and "unreachable". */
  state = "connecting";
  /** The last answer of `page/offer` that had models. */
  offer;
  key = "";
  #onChecked;
  #asked = 0;
  #answered = 0;

  constructor(onChecked) {
    this.#onChecked = onChecked;
    this.check();
    setInterval(() => document.hidden || this.check(), CHECK_MS);
  }

  get keyProblem() {
    return this.key ? "the API key is not valid" : "this server needs an API key";
  }

  async check() {
    const { key } = this;
    const turn = ++this.#asked;
    const { state, offer } = await this.#askForOffer();
    if (turn > this.#answered && key === this.key) {
      this.#answered = turn;
      this.state = state;
      if (offer?.models.length) this.offer = offer;
      this.#onChecked();
    }
    return state;
  }

  /** The server cuts the cues, so they are those that its other routes give. */
  async subtitles(transcript) {
    const request = { method: "POST", body: JSON.stringify(transcript) };
    const response = await this.#fetch("page/subtitles", SUBTITLES_MS, request).catch(() => null);
    if (response?.ok) return response.text();
    const refusal = await response?.json().catch(() => null);
    throw new Error(refusal?.message ?? `${UNREACHABLE}, and subtitles need it. Text does not`);
  }

  get streamAddress() {
    const url = new URL("v1/stream", document.baseURI.replace(/^http/, "ws"));
    // Proxies log addresses, so the key goes there only if it cannot be a subprotocol.
    if (SUBPROTOCOL.test(this.key)) return { url: url.href, protocols: ["bearer", this.key] };
    if (this.key) url.searchParams.set("api_key", this.key);
    return { url: url.href, protocols: [] };
  }

  /** A browser does not tell a page why a WebSocket's handshake failed. */
  async explainRefusal() {
    const state = await this.check();
    if (state === "unreachable") return UNREACHABLE;
    if (state === "locked") return this.keyProblem;
    return (
      "the WebSocket was refused. A proxy must pass WebSockets on, " +
      `and the server may need --allow-origin ${location.origin}`
    );
  }

  async #askForOffer() {
    try {
      const response = await this.#fetch("page/offer", ANSWER_MS);
      if (response.status === 401) return { state: "locked" };
      if (!response.ok) return { state: "unreachable" };
      const offer = await response.json();
      return { state: offer.ready ? "ready" : "starting", offer };
    } catch {
      return { state: "unreachable" };
    }
  }

  #fetch(path, patience, request = {}) {
    const url = new URL(path, document.baseURI);
    const headers = new Headers();
    if (HEADER_VALUE.test(this.key)) headers.set("Authorization", `Bearer ${this.key}`);
    else if (this.key) url.searchParams.set("api_key", this.key);
    return fetch(url, { ...request, headers, signal: AbortSignal.timeout(patience) });
  }
}
