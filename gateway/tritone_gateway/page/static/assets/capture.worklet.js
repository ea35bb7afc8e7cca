// On the audio thread: gathers 128-sample blocks and passes them straight to the stream's worker.

const BATCH_SAMPLES = 1024;
const SILENCE = new Float32Array(128);

class Capture extends AudioWorkletProcessor {
  #batch = new Float32Array(BATCH_SAMPLES);
  #filled = 0;
  #outlet = null;
  #stopped = false;

  constructor() {
    super();
    this.port.onmessage = ({ data }) => {
      if (data.outlet) this.#outlet = data.outlet;
      else this.#stop();
    };
  }

  /** Firefox gives no block for a silent source, and a segment ends only if its pause is sent. */
  process([[block = SILENCE]]) {
    if (this.#stopped) return false;
    if (this.#outlet) {
      for (const sample of block) {
        this.#batch[this.#filled++] = sample;
        if (this.#filled === BATCH_SAMPLES) this.#send();
      }
    }
    return true;
  }

  #send() {
    const samples = this.#batch.slice(0, this.#filled);
    this.#outlet.postMessage(samples, [samples.buffer]);
    this.#filled = 0;
  }

  #stop() {
    this.#stopped = true;
    this.#send();
    this.#outlet.postMessage(null);
    this.port.postMessage("stopped");
  }
}

registerProcessor("capture", Capture);
