// A windowed-sinc resampler whose output does not depend on how its input is split.

const ZERO_CROSSINGS = 24; // on each side of the kernel
const TABLE_STEPS = 256; // between two zero crossings
const PASSBAND = 0.94; // of the lower Nyquist frequency

const KERNEL = Float32Array.from({ length: ZERO_CROSSINGS * TABLE_STEPS + 2 }, (_, index) => {
  const x = (Math.PI * index) / TABLE_STEPS;
  const phase = x / ZERO_CROSSINGS;
  const blackman = 0.42 + 0.5 * Math.cos(phase) + 0.08 * Math.cos(2 * phase);
  return index ? (blackman * Math.sin(x)) / x : 1;
});

export class Resampler {
  #fromRate;
  #toRate;
  #cutoff;
  #reach; // input samples on each side that an output sample depends on
  #held = new Float32Array(0);
  #dropped = 0; // input samples before those held
  #made = 0;

  constructor(fromRate, toRate) {
    this.#fromRate = fromRate;
    this.#toRate = toRate;
    this.#cutoff = PASSBAND * Math.min(1, toRate / fromRate);
    this.#reach = ZERO_CROSSINGS / this.#cutoff;
  }

  push(samples) {
    const held = new Float32Array(this.#held.length + samples.length);
    held.set(this.#held);
    held.set(samples, this.#held.length);
    this.#held = held;
    return this.#makeUntil(held.length - this.#reach);
  }

  /** The output that was waiting for later input. */
  finish() {
    return this.#makeUntil(this.#held.length);
  }

  get #position() {
    return (this.#made * this.#fromRate) / this.#toRate - this.#dropped;
  }

  #makeUntil(limit) {
    const output = [];
    for (; this.#position < limit; this.#made++) output.push(this.#sampleAt(this.#position));
    const spent = Math.max(0, Math.floor(this.#position - this.#reach));
    this.#held = this.#held.subarray(spent);
    this.#dropped += spent;
    return output;
  }

  #sampleAt(position) {
    const first = Math.max(0, Math.ceil(position - this.#reach));
    const last = Math.min(this.#held.length - 1, position + this.#reach);
    let sum = 0;
    for (let index = first; index <= last; index++) {
      const step = Math.abs(index - position) * this.#cutoff * TABLE_STEPS;
      const below = Math.floor(step);
      const weight = KERNEL[below] + (step - below) * (KERNEL[below + 1] - KERNEL[below]);
      sum += weight * this.#held[index];
    }
    return sum * this.#cutoff;
  }
}
