// Plays a transcript's audio, and marks the word that is being heard.

const LEAD_SECONDS = 0.15; // so that a word's first sound is not clipped

let playing; // only one transcript sounds at a time

export function stopPlayback() {
  playing?.pause();
}

export class Player {
  #card;
  #segments;
  #onUnplayable;
  #sound = new Audio();
  #tracks = {};
  #denoised;
  #heard;
  #nextMark;

  /** `segments()` gives the card's segments so far. */
  constructor(card, segments, onUnplayable) {
    this.#card = card;
    this.#segments = segments;
    this.#onUnplayable = onUnplayable;
    this.#button.onclick = () => (this.#sound.paused ? this.#play() : this.pause());
    card.querySelector(".finals").onclick = ({ target }) => {
      const start = target.closest("[data-start]")?.dataset.start;
      const isText = !target.closest("button");
      const isSelecting = isText && (target.isContentEditable || !getSelection().isCollapsed);
      if (start && this.#sound.src && !isSelecting) this.#play(Number(start));
    };
    this.#denoised = card.querySelector(".denoised input");
    this.#denoised.onchange = () => this.#switchTrack();
    this.#sound.preload = "metadata";
    this.#sound.onerror = () => this.#setPlayable(false);
    this.#sound.onplay = this.#sound.onpause = () => this.#showPlayback();
  }

  /** Not every browser can tell it of every file. */
  get duration() {
    return Number.isFinite(this.#sound.duration) ? this.#sound.duration : undefined;
  }

  load(audio, original) {
    this.#tracks = { audio, original };
    this.#card.querySelector(".denoised").hidden = !original;
    this.#loadTrack();
  }

  pause() {
    this.#sound.pause();
  }

  dispose() {
    this.pause();
    URL.revokeObjectURL(this.#sound.src);
    this.#sound.removeAttribute("src");
    this.#sound.load();
  }

  get #button() {
    return this.#card.querySelector(".play");
  }

  #loadTrack() {
    URL.revokeObjectURL(this.#sound.src);
    const { audio, original } = this.#tracks;
    this.#sound.src = URL.createObjectURL(this.#denoised.checked ? audio : original);
    this.#setPlayable(true);
  }

  #switchTrack() {
    const { paused, ended, currentTime } = this.#sound;
    this.#loadTrack();
    if (!ended) this.#sound.currentTime = currentTime;
    if (!paused) this.#play();
  }

  #setPlayable(playable) {
    this.#button.disabled = !playable;
    this.#card.classList.toggle("playable", playable);
  }

  #play(seconds) {
    if (playing !== this.#sound) stopPlayback();
    playing = this.#sound;
    if (seconds !== undefined) this.#sound.currentTime = Math.max(0, seconds - LEAD_SECONDS);
    this.#sound.play().catch((error) => {
      if (error.name === "NotSupportedError") this.#onUnplayable();
    });
  }

  #showPlayback() {
    const { paused } = this.#sound;
    this.#button.setAttribute("aria-label", paused ? "Play" : "Pause");
    this.#button.querySelector("use").setAttribute("href", paused ? "#icon-play" : "#icon-pause");
    this.#markHeardWord();
  }

  #markHeardWord() {
    const { paused, currentTime } = this.#sound;
    const now = currentTime + LEAD_SECONDS + 0.001;
    const hasBegun = ({ start }) => start <= now;
    const segment = this.#segments().findLast(({ words }) => words.some(hasBegun));
    const word = paused ? undefined : segment?.words.findLast(hasBegun);
    this.#heard?.classList.remove("heard");
    this.#heard = word && now < (word.end ?? word.start) + 0.5 ? word.span : undefined;
    this.#heard?.classList.add("heard");
    cancelAnimationFrame(this.#nextMark);
    if (!paused) this.#nextMark = requestAnimationFrame(() => this.#markHeardWord());
  }
}
