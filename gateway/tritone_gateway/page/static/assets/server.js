// The page's side of the gateway: whether it answers, what it offers, and its exports.

const SUBPROTOCOL = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[ -~]+$/;
const ANSWER_MS = 4000;
const SUBTITLES_MS = 20_000;

const UNREACHABLE = "the server cannot be reached";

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
  }

  /** Why it cannot transcribe now, if it cannot. */
  get problem() {
    return {
      starting: "the server is not ready to transcribe",
      locked: this.key ? "the API key is not valid" : "this server needs an API key",
      unreachable: UNREACHABLE,
    }[this.state];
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
  subtitles(transcript) {
    const request = { body: JSON.stringify(transcript), signal: AbortSignal.timeout(SUBTITLES_MS) };
    return this.#post("page/subtitles", request, "subtitles need it. Text does not");
  }

  /** The server's decoder gave the words their times, so only its samples are sure to fit them. */
  maskedAudio(audio, masks) {
    const body = new FormData();
    body.set("masks", JSON.stringify(masks));
    body.set("file", audio);
    return this.#post("page/masked-audio", { body }, "masked audio needs it");
  }

  get streamAddress() {
    const url = new URL("page/stream", document.baseURI.replace(/^http/, "ws"));
    // Proxies log addresses, so the key goes there only if it cannot be a subprotocol.
    if (SUBPROTOCOL.test(this.key)) return { url: url.href, protocols: ["bearer", this.key] };
    if (this.key) url.searchParams.set("api_key", this.key);
    return { url: url.href, protocols: [] };
  }

  async #askForOffer() {
    try {
      const response = await this.#fetch("page/offer", { signal: AbortSignal.timeout(ANSWER_MS) });
      if (response.status === 401) return { state: "locked" };
      if (!response.ok) return { state: "unreachable" };
      const offer = await response.json();
      return { state: offer.ready ? "ready" : "starting", offer };
    } catch {
      return { state: "unreachable" };
    }
  }

  /** An error that `isOutage` holds only until the server is ready again. */
  async #post(path, request, need) {
    let refusal;
    try {
      const response = await this.#fetch(path, { method: "POST", ...request });
      if (response.ok) return await response.blob();
      refusal = await response.json();
    } catch {
      // What went wrong shows in the server's state.
    }
    const isOutage = (await this.check()) !== "ready";
    const message = isOutage ? `${this.problem}, and ${need}` : refusal?.message;
    throw Object.assign(new Error(message ?? "it could not be saved. Try again"), { isOutage });
  }

  #fetch(path, request) {
    const url = new URL(path, document.baseURI);
    const headers = new Headers();
    if (HEADER_VALUE.test(this.key)) headers.set("Authorization", `Bearer ${this.key}`);
    else if (this.key) url.searchParams.set("api_key", this.key);
    return fetch(url, { ...request, headers });
  }
}
