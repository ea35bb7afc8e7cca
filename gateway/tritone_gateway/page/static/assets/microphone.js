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

/** Calls back when a microphone is plugged in or allowed. */
export function onMicrophonesChanged(callback) {
  navigator.mediaDevices?.addEventListener("devicechange", callback);
  navigator.permissions?.query({ name: "microphone" }).then(
    (permission) => (permission.onchange = () => permission.state === "denied" || callback()),
    () => {}, // not every browser can tell
  );
}

export class Microphone {
  /** The device was unplugged. */
  onEnded;
  #stream;
  #context;
  #loading;
  #capture;
  #track;
  #source;
  #turn = 0; // an opening gives way to a later one, and to `close`

  constructor(stream) {
    this.#stream = stream;
  }

  /** Starts, or goes on with another `device` or `noise` removal. Only a start needs the server. */
  async open(choices) {
    const turn = ++this.#turn;
    this.#release(); // phones allow only one capture at a time
    try {
      const media = await requestMicrophone(choices);
      const [track] = media.getAudioTracks();
      if (turn !== this.#turn) return track.stop();
      this.#track = track;
      track.onended = this.onEnded;
      await (this.#loading ??= this.#load());
      if (turn !== this.#turn) return;
      this.#stream.denoise(choices.noise === "rnnoise");
      this.#source = this.#context.createMediaStreamSource(media);
      this.#source.connect(this.#capture);
    } catch (error) {
      if (turn !== this.#turn && !error.isOutage) return;
      throw error.name in PROBLEMS ? new Error(PROBLEMS[error.name]) : error;
    }
  }

  /** Does not wait for a prompt that nobody answers. */
  async close() {
    this.#turn++;
    if (this.#capture) {
      await new Promise((resolve) => {
        this.#capture.port.onmessage = resolve;
        this.#capture.port.postMessage("stop");
        setTimeout(resolve, LAST_BATCH_MS);
      });
    }
    this.#release();
    await this.#context?.close();
  }

  /** One context serves every device, since each new one would fetch the worklet again. */
  async #load() {
    const context = (this.#context = new AudioContext());
    const worklet = context.audioWorklet.addModule(WORKLET);
    const loading = worklet.then(() => this.#stream.loaded).catch(() => false);
    if (!(await Promise.race([loading, new Promise((resolve) => setTimeout(resolve, LOAD_MS))]))) {
      const message = "the recording could not start, as the server did not answer";
      throw Object.assign(new Error(message), { isOutage: true });
    }
    const mono = { channelCount: 1, channelCountMode: "explicit" };
    this.#capture = new AudioWorkletNode(context, "capture", mono);
    // Not every browser can feed a context of another rate, so the worker resamples.
    const outlet = this.#stream.openSource(context.sampleRate);
    this.#capture.port.postMessage({ outlet }, [outlet]);
    // The output is silent, but some browsers run only what leads to the speakers.
    this.#capture.connect(context.destination);
    context.onstatechange = () => {
      if (context.state === "suspended") context.resume(); // as after a phone call
    };
  }

  #release() {
    this.#source?.disconnect();
    this.#track?.stop();
  }
}

export async function requestMicrophone({ device, noise }) {
  if (!navigator.mediaDevices) {
    throw new Error("browsers allow a microphone only over HTTPS or on localhost");
  }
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
