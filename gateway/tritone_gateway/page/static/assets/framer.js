// Turns one source after another, each at its own rate, into the frames that the server gets.

import { DENOISER_RATE } from "./denoiser.js";
import { RATE } from "./recording.js";
import { Resampler } from "./resampler.js";

const FRAME_SAMPLES = RATE / 20;

export class Framer {
  #onFrame;
  #plain;
  #denoising;
  #wasDenoised = false;
  #unsent = [];
  #original = []; // the same stretch with its noise, and a little more

  /** `onFrame` gets 16-bit samples, and from the first denoiser on their originals as well. */
  constructor(onFrame) {
    this.#onFrame = onFrame;
  }

  open(rate, denoiser) {
    this.#plain = resampling(rate, RATE);
    this.#denoising = denoiser && [
      ...resampling(rate, DENOISER_RATE),
      denoiser,
      ...resampling(DENOISER_RATE, RATE),
    ];
    this.#wasDenoised ||= Boolean(denoiser);
  }

  push(samples) {
    this.#run((input, stage) => stage.push(input), samples);
    while (Math.min(this.#unsent.length, this.#original.length) >= FRAME_SAMPLES) this.#give();
  }

  /** Ends the source. */
  close() {
    this.#run((input, stage) => [...stage.push(input), ...stage.finish()], []);
    this.#unsent.length = this.#original.length; // two resamplings may round up one sample more
  }

  flush() {
    while (this.#unsent.length) this.#give();
  }

  #run(step, samples) {
    const original = this.#plain.reduce(step, samples);
    this.#original.push(...original);
    this.#unsent.push(...(this.#denoising?.reduce(step, samples) ?? original));
  }

  #give() {
    const [pcm, original] = [this.#unsent, this.#original].map((samples) =>
      Int16Array.from(samples.splice(0, FRAME_SAMPLES), toInteger),
    );
    this.#onFrame(pcm, this.#wasDenoised ? original : undefined);
  }
}

function resampling(fromRate, toRate) {
  return fromRate === toRate ? [] : [new Resampler(fromRate, toRate)];
}

function toInteger(sample) {
  return Math.round(32767 * Math.max(-1, Math.min(1, sample)));
}
