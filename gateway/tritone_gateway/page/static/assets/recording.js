// The microphone's audio as the server hears it, kept to be sent again, played and saved.

export const RATE = 16000;
export const WAV_HEADER_BYTES = 44;

const BLOB_BYTES = 2 * RATE * 10;

export class Recording {
  #sent = new Track();
  #original; // with its noise, from the first frame that was denoised

  /** In bytes. */
  get size() {
    return this.#sent.size;
  }

  get seconds() {
    return this.size / 2 / RATE;
  }

  add(pcm, original) {
    if (original) this.#original ??= this.#sent.copy();
    this.#original?.add(original);
    this.#sent.add(pcm);
  }

  /** Some of its bytes, from this one on. */
  read(offset) {
    return this.#sent.read(offset);
  }

  toWavs() {
    return { audio: this.#sent.toWav(), original: this.#original?.toWav() };
  }
}

class Track {
  size = 0;
  #blobs = []; // a browser may move these to disk
  #newest = new Int16Array(BLOB_BYTES / 2);

  add(pcm) {
    for (const sample of pcm) {
      this.#newest[(this.size % BLOB_BYTES) / 2] = sample;
      this.size += 2;
      if (this.size % BLOB_BYTES === 0) this.#blobs.push(new Blob([this.#newest]));
    }
  }

  read(offset) {
    const [blob, first] = [this.#blobs[Math.floor(offset / BLOB_BYTES)], offset % BLOB_BYTES];
    if (blob) return blob.slice(first).arrayBuffer();
    return this.#newest.buffer.slice(first, this.size % BLOB_BYTES);
  }

  copy() {
    const copy = new Track();
    copy.size = this.size;
    copy.#blobs = [...this.#blobs];
    copy.#newest = this.#newest.slice();
    return copy;
  }

  toWav() {
    const format = [Uint16Array.of(1, 1), Uint32Array.of(RATE, 2 * RATE), Uint16Array.of(2, 16)];
    const header = [
      ...["RIFF", Uint32Array.of(36 + this.size), "WAVE"],
      ...["fmt ", Uint32Array.of(16), ...format],
      ...["data", Uint32Array.of(this.size)],
    ];
    const newest = this.read(this.#blobs.length * BLOB_BYTES);
    return new Blob([...header, ...this.#blobs, newest], { type: "audio/wav" });
  }
}
