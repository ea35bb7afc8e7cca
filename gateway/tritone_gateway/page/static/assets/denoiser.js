// RNNoise, with its delay taken out, so that each output sample stands where its input did.

export const DENOISER_RATE = 48000;

const FRAME_SAMPLES = DENOISER_RATE / 100;
const DELAY_SAMPLES = 2 * FRAME_SAMPLES;
const FULL_SCALE = 32768; // RNNoise takes floats with the range of 16-bit samples

let rnnoise;

export async function loadRnnoise() {
  rnnoise ??= (await import("../page/rnnoise.js")).default();
  return rnnoise;
}

export class Denoiser {
  #wasm;
  #state;
  #pointer; // to one frame, which is denoised in place
  #filled = 0;
  #taken = 0;
  #given = -DELAY_SAMPLES;

  constructor(wasm) {
    this.#wasm = wasm;
    this.#state = wasm._rnnoise_create(0);
    this.#pointer = wasm._malloc(FRAME_SAMPLES * Float32Array.BYTES_PER_ELEMENT);
  }

  push(samples) {
    this.#taken += samples.length;
    return this.#feed(samples);
  }

  /** Gives the rest of the output, and frees the state. */
  finish() {
    const rest = this.#feed(new Float32Array(DELAY_SAMPLES + FRAME_SAMPLES));
    this.#wasm._rnnoise_destroy(this.#state);
    this.#wasm._free(this.#pointer);
    return rest;
  }

  #feed(samples) {
    const output = [];
    const frame = new Float32Array(this.#wasm.HEAPF32.buffer, this.#pointer, FRAME_SAMPLES);
    for (const sample of samples) {
      frame[this.#filled++] = sample * FULL_SCALE;
      if (this.#filled < FRAME_SAMPLES) continue;
      this.#filled = 0;
      this.#wasm._rnnoise_process_frame(this.#state, this.#pointer, this.#pointer);
      for (const clean of frame) {
        if (this.#given >= 0 && this.#given < this.#taken) output.push(clean / FULL_SCALE);
        this.#given++;
      }
    }
    return output;
  }
}
