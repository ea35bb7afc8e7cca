// The Record button: the microphone, its stream and its transcript, from start to stop.

import { byId, setText } from "./dom.js";
import { Meter } from "./meter.js";
import { Microphone } from "./microphone.js";
import { Recording } from "./recording.js";
import { Stream } from "./stream.js";
import { clock } from "./text.js";

const MAX_HOURS = 4; // its audio is kept for playback, at 115 MB an hour

export class Recorder {
  /** Is told why a recording could not start or go on. */
  onProblem;
  #server;
  #settings;
  #shelf;
  #queue;
  #meter = new Meter(byId("meter"));
  #state = "idle"; // or "waiting", or "recording"
  #take;
  #count = 0;

  constructor(server, settings, shelf, queue) {
    this.#server = server;
    this.#settings = settings;
    this.#shelf = shelf;
    this.#queue = queue;
  }

  get isActive() {
    return this.#take !== undefined;
  }

  toggle() {
    if (this.#state === "idle") this.#start();
    else if (this.#state === "recording") this.#stop(this.#take);
  }

  /** Goes on with the microphone that the settings now name. */
  reopen() {
    this.#take?.microphone.open();
  }

  async #start() {
    this.#show("waiting");
    const state = await this.#server.check();
    if (state === "locked") this.#settings.askForKey();
    if (state === "locked" || state === "unreachable") return this.#show("idle");

    const take = { recording: new Recording() };
    take.microphone = new Microphone(
      () => this.#settings.microphone,
      // Only a working microphone takes a stream on the server and a place on the page.
      (rate, denoise) => (take.stream ?? this.#openStream(take)).openSource(rate, denoise),
      (error) => this.#stop(take, error),
    );
    this.#take = take;
    byId("clock").textContent = clock(0);
    byId("latency").textContent = "–";
    take.microphone.open();
  }

  #openStream(take) {
    const number = ++this.#count;
    const options = this.#settings.snapshot();
    take.job = { title: `Recording ${number}`, name: `recording-${number}`, options };
    take.transcript = this.#shelf.add(take.job);
    take.transcript.status = "Listening";
    take.transcript.onRemove = () => this.#stop(take);
    take.stream = new Stream(this.#server, options(), (event) => this.#onEvent(take, event));
    take.failure = take.stream.finished.then(
      (seconds) => take.transcript.finish(seconds),
      (error) => this.#onFailure(take, error),
    );
    if (!take.isStopped) this.#show("recording");
    this.#settings.listDevices();
    return take.stream;
  }

  #onEvent(take, event) {
    const { recording, transcript } = take;
    if (event.type === "audio") {
      recording.add(event.pcm, event.original);
      this.#meter.add(event.pcm);
      setText(byId("clock"), clock(recording.seconds));
      if (recording.seconds >= MAX_HOURS * 3600) {
        this.#stop(take, new Error(`a recording may last ${MAX_HOURS} hours`));
      }
    } else if (event.type === "notDenoised") {
      transcript.note("RNNoise could not be loaded, so the noise was left in.");
    } else {
      if (event.latency > 0) byId("latency").textContent = `${event.latency.toFixed(2)} s`;
      this.#shelf.keepingEndInView(() => transcript.show(event));
    }
  }

  /** What is said cannot be said again, so a lost server does not end the recording. */
  #onFailure(take, error) {
    this.#shelf.keepingEndInView(() => take.transcript.fail(error));
    if (!error.retryable || !take.stream.isAlive) this.#stop(take);
    else if (!take.isStopped) take.transcript.status = "Still recording, to transcribe after Stop";
    return error;
  }

  async #stop(take, problem) {
    if (take.isStopped) return;
    take.isStopped = true;
    if (problem) this.onProblem(problem);
    this.#show("waiting");
    await take.microphone.close();
    await take.stream?.end();
    this.#take = undefined;
    this.#meter.clear();
    this.#show("idle");
    if (take.stream) await this.#finish(take);
  }

  async #finish({ recording, transcript, job, failure }) {
    this.#server.check();
    if (!transcript.hasEnded) transcript.status = "Finishing";
    if (recording.seconds) transcript.setAudio(Object.assign(job, recording.toWavs()));
    const error = await failure;
    if (error && job.audio) this.#queue.offerRetry(job, transcript, error);
    else if (error) transcript.fail(error);
  }

  #show(state) {
    this.#state = state;
    const recording = state === "recording";
    const button = byId("record");
    byId("dock").classList.toggle("recording", recording);
    // Unlike `disabled`, this leaves the keyboard's focus on the button.
    button.setAttribute("aria-disabled", state === "waiting");
    button.querySelector("span").textContent = recording ? "Stop" : "Record";
    button.querySelector("use").setAttribute("href", recording ? "#icon-stop" : "#icon-microphone");
  }
}
