// Files take turns, so that a folder's worth does not fill the server.
//
// A job has a `title`, the `name` of its exports, its `audio`, and `options()` for its stream.

import { Stream } from "./stream.js";

const FILE_OPTIONS = { encoding: "auto", recording: true };

export class Queue {
  #server;
  #settings;
  #shelf;
  #previous = Promise.resolve();

  constructor(server, settings, shelf) {
    this.#server = server;
    this.#settings = settings;
    this.#shelf = shelf;
  }

  addFiles(files) {
    const options = this.#settings.snapshot();
    for (const file of files) {
      const name = file.name.replace(/(.)\.[^.]*$/, "$1");
      const job = { title: file.name, name, audio: file, options };
      const transcript = this.#shelf.add(job);
      if (file.size) this.#enqueue(job, transcript);
      else transcript.fail(new Error("the file is empty"));
    }
  }

  /** A refusal would only come again, so that retry takes the settings as they are by then. */
  offerRetry(job, transcript, error) {
    transcript.fail(error, () => {
      const options = error.retryable ? job.options : this.#settings.snapshot();
      this.#retry({ ...job, options }, transcript);
    });
  }

  /** An earlier attempt's text stays until there is better, and for good if it was edited. */
  #retry(job, earlier) {
    const attempts = [...(job.attempts ?? []), earlier];
    this.#enqueue({ ...job, attempts }, this.#shelf.add(job, earlier));
    if (!earlier.hasText) this.#shelf.discard(earlier);
  }

  #enqueue(job, transcript) {
    transcript.status = "Waiting";
    transcript.setAudio(job);
    this.#previous = this.#previous.then(() => this.#transcribe(job, transcript));
  }

  async #transcribe(job, transcript) {
    try {
      const seconds = transcript.isRemoved ? null : await this.#stream(job, transcript);
      if (seconds === null) {
        transcript.fail(new Error("it was cancelled"));
        transcript.onRestore = () => {
          transcript.onRestore = undefined;
          this.#retry(job, transcript);
        };
      } else {
        transcript.finish(seconds);
        for (const each of job.attempts ?? []) if (!each.isEdited) this.#shelf.discard(each);
      }
    } catch (error) {
      this.#shelf.keepingEndInView(() => this.offerRetry(job, transcript, error));
    }
  }

  #stream(job, transcript) {
    transcript.status = "Transcribing";
    transcript.showProgress();
    const suffix = job.audio.name?.match(/\.(\w+)$/)?.[1].toLowerCase();
    const options = { ...job.options(), ...FILE_OPTIONS, ...this.#server.offer?.headerless[suffix] };
    const stream = new Stream(this.#server, options, (event) => transcript.show(event));
    transcript.onRemove = () => stream.cancel();
    stream.sendFile(job.audio);
    return stream.finished;
  }
}
