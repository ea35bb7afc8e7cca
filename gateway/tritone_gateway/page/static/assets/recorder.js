// The Record button and the microphone. Nothing that the server does ends a recording.

import { byId, onSingleClick, setText } from "./dom.js";
import { Meter } from "./meter.js";
import { Microphone, onMicrophonesChanged } from "./microphone.js";
import { stopPlayback } from "./player.js";
import { Stream } from "./stream.js";
import { clock, sentence } from "./text.js";

const MAX_HOURS = 4; // its audio is kept, at 115 MB an hour
const LABELS = { idle: "Record", starting: "Cancel", recording: "Stop", stopping: "Record" };

export class Recorder {
  #server;
  #settings;
  #shelf;
  #meter = new Meter(byId("meter"));
  #take;
  #count = 0;
  #problem;

  constructor(server, settings, shelf) {
    this.#server = server;
    this.#settings = settings;
    this.#shelf = shelf;
    onSingleClick(byId("record"), () => (this.#take ? this.#stop(this.#take) : this.#start()));
    settings.onMicrophoneChange = () => this.#take?.card && this.#open(this.#take);
    onMicrophonesChanged(() => this.showProblem(null));
  }

  /** Why a recording could not start or go on. */
  showProblem(error) {
    this.#problem = error;
    setText(byId("problem"), sentence(error?.message));
  }

  showServer() {
    if (this.#server.state === "ready" && this.#problem?.isOutage) this.showProblem(null);
  }

  async #start() {
    const take = (this.#take = {});
    this.showProblem(null);
    this.#show("starting");
    stopPlayback();
    const isReachable = (await this.#server.check()) !== "unreachable";
    if (take.isStopped) return;
    if (this.#settings.showProblem() || !isReachable) return this.#stop(take);

    take.stream = new Stream(this.#server);
    take.stream.onAudio = (pcm) => this.#onAudio(take, pcm);
    take.microphone = new Microphone(take.stream);
    take.microphone.onEnded = () => take.isStopped || this.#open(take); // on the default device
    const choices = JSON.stringify(this.#settings.microphone); // they may change during a prompt
    await this.#open(take);
    if (take.isStopped) return;

    // Only a working microphone takes a stream on the server and a place on the page.
    const number = ++this.#count;
    const names = { title: `Recording ${number}`, name: `recording-${number}` };
    take.card = this.#shelf.add({ ...names, stream: take.stream });
    take.card.onRemove = () => this.#stop(take);
    take.card.onEvent = ({ latency }) => {
      if (latency > 0) setText(byId("latency"), `${latency.toFixed(2)} s`);
    };
    setText(byId("clock"), clock(0));
    setText(byId("latency"), "–");
    this.#show("recording");
    this.#settings.listDevices();
    if (choices !== JSON.stringify(this.#settings.microphone)) this.#open(take);
  }

  async #open(take) {
    take.openings = (take.openings ?? 0) + 1;
    byId("prompt").hidden = false;
    try {
      await take.microphone.open(this.#settings.microphone);
    } catch (error) {
      this.#stop(take, take.card ? new Error(`the recording has ended: ${error.message}`) : error);
    }
    if (!--take.openings && !take.isStopped) byId("prompt").hidden = true;
  }

  #onAudio(take, pcm) {
    this.#meter.add(pcm);
    setText(byId("clock"), clock(take.stream.seconds));
    if (take.stream.seconds >= MAX_HOURS * 3600) {
      this.#stop(take, new Error(`the recording has ended, since one may last ${MAX_HOURS} hours`));
    }
  }

  async #stop(take, problem) {
    if (take.isStopped) return;
    take.isStopped = true;
    if (problem) this.showProblem(problem);
    byId("prompt").hidden = true;
    this.#show("stopping");
    await take.microphone?.close();
    if (take.card) take.card.setAudio(await take.stream.end());
    take.stream?.release();
    this.#take = undefined;
    this.#meter.clear();
    this.#show("idle");
  }

  #show(state) {
    const button = byId("record");
    const icon = state === "recording" ? "#icon-stop" : "#icon-microphone";
    byId("dock").classList.toggle("recording", state === "recording");
    // Unlike `disabled`, this leaves the keyboard's focus on the button.
    button.ariaDisabled = state === "stopping";
    button.querySelector("span").textContent = LABELS[state];
    button.querySelector("use").setAttribute("href", icon);
  }
}
