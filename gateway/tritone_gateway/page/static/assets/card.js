// One recording or file on the page. It alone changes its state, and its view only shows that.

import { download } from "./dom.js";
import { masks, plainText, subtitles } from "./exports.js";
import { problems, streamOptions, tickedMasks } from "./options.js";
import { inTurn } from "./queue.js";
import { Reading } from "./reading.js";
import { WAV_HEADER_BYTES } from "./recording.js";
import { Stream } from "./stream.js";
import { View } from "./view.js";

// A pause in sending must cut no segment, so that the same audio always gives the same finals.
const LIVE_OPTIONS = { split_channels: false, idle_ms: 0 };
const FILE_OPTIONS = { encoding: "auto", recording: true };
const MOST_RESUMPTIONS = 3; // of a file, which may itself be what brings the server down

export class Card {
  isRemoved = false;
  isEditing = false;
  isMaskingAudio = false;
  exportError;
  /** A file, or a recording once it has stopped. `original` is a denoised one with its noise. */
  audio;
  original;
  /** A recording's own stream. */
  stream;
  onChange;
  onEvent;
  onRemove;
  #server;
  #settings;
  #view;
  #readings = []; // the last is shown
  #attempt = new AbortController();
  #resumptions = 0;
  #saved = new WeakSet(); // of audio, and of a transcript's lines as they were then

  /** Of a `file` or of a `stream`. `name` is that of its exports. */
  constructor({ title, name, file, stream }, server, settings) {
    Object.assign(this, { title, name, stream });
    this.#server = server;
    this.#settings = settings;
    this.#view = new View(this, server);
    this.element = this.#view.element;
    if (file) this.setAudio({ audio: file });
  }

  get reading() {
    return this.#readings.at(-1);
  }

  get isRecording() {
    return !this.audio;
  }

  get hasText() {
    return this.reading.transcript.lines.length > 0;
  }

  get hasOtherReading() {
    return this.#readings.length > 1;
  }

  /** No setting can help a file that gave nothing because it cannot be read. */
  get canRetry() {
    const { code, retryable } = this.reading.error ?? {};
    return retryable || this.hasText || !["bad_audio", "unreadable"].includes(code);
  }

  get willResume() {
    return this.stream !== undefined || this.#resumptions < MOST_RESUMPTIONS;
  }

  /** Whether closing the page would lose something. */
  get holdsWork() {
    const texts = this.#readings.map(({ transcript: { lines } }) => lines.length && lines);
    const parts = [...texts, this.stream && this.audio, this.original];
    const isUnderWay = !this.isRemoved && this.reading.isUnderWay;
    return this.isRecording || isUnderWay || parts.some((part) => part && !this.isSaved(part));
  }

  isSaved(part) {
    return this.#saved.has(part);
  }

  setAudio({ audio, original }) {
    Object.assign(this, { audio, original });
    this.#view.player.load(audio, original);
    if (this.reading) this.#changed();
  }

  /** With the settings as they are now. If those are new, the present text is kept behind. */
  transcribe() {
    const { wanted } = this.#settings;
    const asked = (it) => JSON.stringify(streamOptions(it, this.#server.offer));
    if (!this.reading || asked(wanted) !== asked(this.reading.wanted)) this.#addReading(wanted);
    this.#resumptions = 0;
    this.#start();
  }

  /** No text arrives without a mask that is ticked now: what is under way begins again with it. */
  applyMasks() {
    const ticked = tickedMasks(this.#settings.wanted);
    const lacksOne = ({ isUnderWay, wanted }) => isUnderWay && ticked.some((name) => !wanted[name]);
    const stopped = this.#readings.filter(lacksOne);
    for (const each of stopped) each.take({ type: "error", code: "unmasked", retryable: false });
    if (!stopped.includes(this.reading)) return;
    const added = Object.fromEntries(ticked.map((name) => [name, true]));
    this.#addReading({ ...this.reading.wanted, ...added });
    this.#goOn();
  }

  /** A refusal would only come again, so its retry takes the present settings. */
  retry() {
    if (!this.reading.error) return; // it went on by itself just before the click
    if (!this.reading.error.retryable) return this.transcribe();
    this.#resumptions = 0;
    this.#start();
  }

  /** For when the server is ready. */
  resume() {
    if (!this.reading.isInterrupted || !this.willResume) return;
    this.#resumptions++;
    this.#start();
  }

  showServer() {
    if (this.#server.state === "ready" && this.exportError?.isOutage) this.exportError = undefined;
    this.#changed();
  }

  /** They go round. It is no part of undoing, where one key too many could take a mask away. */
  showPreviousReading() {
    const left = this.#readings.pop();
    if (left.transcript.lines.length) this.#readings.unshift(left);
    this.#goOn();
  }

  toggleEditing() {
    this.isEditing = !this.isEditing;
    this.#changed();
  }

  setRemoved(isRemoved) {
    this.isRemoved = isRemoved;
    this.#view.player.pause();
    if (isRemoved) this.onRemove?.();
    this.#goOn();
  }

  dispose() {
    this.#view.player.dispose();
  }

  /** Resolves to whether it worked. */
  copy() {
    const { lines } = this.reading.transcript;
    return this.#export(lines, () => navigator.clipboard.writeText(plainText(lines)));
  }

  saveText(format) {
    const { lines } = this.reading.transcript;
    this.#export(lines, async () => {
      const cut = () => this.#server.subtitles(subtitles(lines, format));
      const text = format === "txt" ? plainText(lines) : await cut();
      download(new Blob([text]), `${this.name}.${format}`);
    });
  }

  saveAudio(audio) {
    const suffix = audio === this.original ? "-original" : "";
    this.#export(audio, () => download(audio, `${this.name}${suffix}.wav`));
  }

  async saveMaskedAudio() {
    if (this.isMaskingAudio) return;
    this.isMaskingAudio = true;
    await this.#export(null, async () => {
      const masked = await this.#server.maskedAudio(this.audio, masks(this.reading));
      download(masked, `${this.name}-masked.wav`);
    });
    this.isMaskingAudio = false;
    this.#changed();
  }

  /** `part` is what it saves in full, if anything. */
  async #export(part, write) {
    this.exportError = undefined;
    this.#changed();
    try {
      await write();
      if (part) this.#saved.add(part);
    } catch (error) {
      this.exportError = error;
    }
    this.#changed();
    return !this.exportError;
  }

  #addReading(wanted) {
    if (this.reading && !this.hasText) this.#readings.pop();
    this.#readings.push(new Reading(wanted, this.isRecording));
    this.reading.transcript.onChange = () => this.#changed();
  }

  /** Drops the try under way, and makes another if the reading that is shown needs one. */
  #goOn() {
    this.#attempt.abort();
    if (this.isRemoved || this.reading.hasEnded) this.#changed();
    else this.#start();
  }

  #start() {
    this.#attempt.abort();
    const { signal } = (this.#attempt = new AbortController());
    this.reading.state = "waiting";
    if (this.isRecording) this.#run(signal);
    else inTurn(() => signal.aborted || this.#run(signal));
    this.#changed();
  }

  async #run(signal) {
    const last = this.#refusal ?? (await this.#send(signal));
    // A browser does not tell a page why a WebSocket's handshake failed.
    if (last?.code === "refused" && (await this.#server.check()) !== "ready") last.code = "lost";
    if (signal.aborted) return;
    this.reading.take(last);
    this.#changed();
  }

  get #refusal() {
    const refusal = (code, message) => ({ type: "error", code, message, retryable: false });
    if (this.audio?.size === 0) return refusal("bad_audio", "the file is empty");
    const problem = Object.values(problems(this.reading.wanted, this.#server.offer)).find(Boolean);
    return problem && refusal("invalid_argument", problem);
  }

  #send(signal) {
    const { reading, audio } = this;
    const { offer } = this.#server;
    const suffix = audio?.name?.match(/\.(\w+)$/)?.[1].toLowerCase();
    const options = {
      ...streamOptions(reading.wanted, offer),
      ...(reading.isLive ? LIVE_OPTIONS : { ...FILE_OPTIONS, ...offer?.headerless[suffix] }),
      // Those that a server added of its own must hold on the next one too.
      ...(reading.isRedacted && { redact: reading.ready.settings.redact }),
    };
    const stream = this.isRecording
      ? this.stream
      : new Stream(this.#server, reading.isLive ? audio.slice(WAV_HEADER_BYTES) : audio);
    const from = reading.begin(options);
    this.#changed();
    return stream.transcribe({ options, from }, signal, (event) => {
      reading.take(event);
      this.onEvent?.(event);
      this.#view.drawSoon(); // a long file's finals may all come at once
    });
  }

  #changed() {
    this.#view.draw();
    this.onChange?.();
  }
}
