// The microphone's audio as the server heard it, kept for playing back.

export const RATE = 16000;

const FRAMES_PER_BLOB = 200;

export class Recording {
  #sent = new Track();
  #original; // with its noise, from the first frame that was denoised

  get seconds() {
    return this.#sent.seconds;
  }

  add(pcm, original) {
    if (original) this.#original ??= this.#sent.copy();
    this.#original?.add(original);
    this.#sent.add(pcm);
  }

  toWavs() {
    return { audio: this.#sent.toWav(), original: this.#original?.toWav() };
  }
}

class Track {
  #blobs = []; // a browser may move these to disk
  #frames = [];
  #samples = 0;

  get seconds() {
    return this.#samples / RATE;
  }

  add(pcm) {
    this.#samples += pcm.length;
    this.#frames.push(pcm);
    if (this.#frames.length === FRAMES_PER_BLOB) this.#blobs.push(new Blob(this.#frames.splice(0)));
  }

  copy() {
    const copy = new Track();
    copy.#blobs = [...this.#blobs];
    copy.#frames = [...this.#frames];
    copy.#samples = this.#samples;
    return copy;
  }

  toWav() {
    const bytes = 2 * this.#samples;
    const format = [Uint16Array.of(1, 1), Uint32Array.of(RATE, 2 * RATE), Uint16Array.of(2, 16)];
    const header = [
      ...["RIFF", Uint32Array.of(36 + bytes), "WAVE"],
      ...["fmt ", Uint32Array.of(16), ...format],
      ...["data", Uint32Array.of(bytes)],
    ];
    return new Blob([...header, ...this.#blobs, ...this.#frames], { type: "audio/wav" });
  }
}
