// Captures a microphone into a stream, across changes of device.

const WORKLET = new URL("capture.worklet.js", import.meta.url);
const LOAD_MS = 10_000;
const LAST_BATCH_MS = 500;

const PROBLEMS = {
  NotAllowedError: "the microphone is blocked. Allow it in the browser's settings for this site",
  NotFoundError: "no microphone was found",
  NotReadableError: "the microphone cannot be opened. Another program may be using it",
};

export async function listMicrophones() {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  return devices.filter(
    ({ kind, deviceId, label }) => kind === "audioinput" && label && deviceId !== "default",
  );
}

export class Microphone {
  #choices;
  #openSource;
  #onLost;
  #track;
  #context;
  #capture;
  #closed = false;
  #previous = Promise.resolve();

  /** `choices()` gives the `device` and the `noise` removal wanted now; `openSource` is a Stream's. */
  constructor(choices, openSource, onLost) {
    this.#choices = choices;
    this.#openSource = openSource;
    this.#onLost = onLost;
  }

  /** Starts, or starts again with the present choices. */
  open() {
    return this.#inTurn(async () => {
      await this.#release(); // phones allow only one capture at a time
      if (!this.#closed) await this.#acquire();
    }).catch((error) => {
      this.#onLost(error.name in PROBLEMS ? new Error(PROBLEMS[error.name]) : error);
    });
  }

  close() {
    this.#closed = true;
    return this.#inTurn(() => this.#release());
  }

  #inTurn(step) {
    this.#previous = this.#previous.then(step, step);
    return this.#previous;
  }

  async #acquire() {
    if (!navigator.mediaDevices) {
      throw new Error("browsers allow a microphone only over HTTPS or on localhost");
    }
    const choices = this.#choices();
    const media = await requestMicrophone(choices);
    [this.#track] = media.getAudioTracks();
    this.#track.onended = () => this.open(); // unplugged: go on with the default device
    // Not every browser can feed a context of another rate, so the worker resamples.
    this.#context = new AudioContext({ sampleRate: this.#track.getSettings().sampleRate });
    await loadWorklet(this.#context);
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    this.#capture = new AudioWorkletNode(this.#context, "capture", mono);
    const outlet = this.#openSource(this.#context.sampleRate, choices.noise === "rnnoise");
    this.#capture.port.postMessage({ outlet }, [outlet]);
    // The output is silent, but some browsers run only what leads to the speakers.
    const source = this.#context.createMediaStreamSource(media);
    source.connect(this.#capture).connect(this.#context.destination);
    this.#context.onstatechange = ({ target }) => {
      if (target.state === "suspended") target.resume(); // as after a phone call
    };
  }

  async #release() {
    if (this.#capture) {
      await new Promise((resolve) => {
        this.#capture.port.onmessage = resolve;
        this.#capture.port.postMessage("stop");
        setTimeout(resolve, LAST_BATCH_MS);
      });
    }
    this.#track?.stop();
    await this.#context?.close();
    this.#track = this.#context = this.#capture = undefined;
  }
}

/** It comes from the server, for each context anew. */
function loadWorklet(context) {
  return new Promise((resolve, reject) => {
    const message = "the microphone could not be started, as the server did not answer";
    const fail = () => reject(Object.assign(new Error(message), { isOutage: true }));
    context.audioWorklet.addModule(WORKLET).then(resolve, fail);
    setTimeout(fail, LOAD_MS);
  });
}

export async function requestMicrophone({ device, noise }) {
  const noiseSuppression = noise === "browser";
  const audio = { noiseSuppression, echoCancellation: false, autoGainControl: true };
  if (device) audio.deviceId = { exact: device };
  try {
    return await navigator.mediaDevices.getUserMedia({ audio });
  } catch (error) {
    if (device && error.name !== "NotAllowedError") return requestMicrophone({ noise });
    throw error;
  }
}
