// The finals that were heard, and over them the user's changes, which can be undone.
//
// A line is a final, or a part of one, with an `id`, the id of its `origin` and a `speaker`.

import { corrected, split } from "./corrections.js";

const SLACK_SECONDS = 0.3; // by which two readings of one turn may differ at its ends

let lastId = 0;

export class Transcript {
  /** Is told of the user's changes. */
  onChange;
  #heard = [];
  #earlier = new Set(); // those that came before the audio was last sent again
  #touched = new Set(); // the ids of those that the user has ever changed
  #voices = []; // a speaker's number is the index of its `channel` and `speaker` on the server
  #changes = { lines: {}, names: {}, merged: {} };
  #undos = [];
  #redos = [];
  #visit;
  #lines;

  /** With each speaker's `name`. It stays the same array until something changes. */
  get lines() {
    this.#lines ??= this.#heard
      .flatMap((final) => this.#partsOf(final))
      .map((line) => {
        const speaker = this.#changes.merged[line.speaker] ?? line.speaker;
        return { ...line, speaker, name: this.nameOf(speaker) };
      });
    return this.#lines;
  }

  /** Without the user's changes. */
  get heard() {
    return this.#heard;
  }

  get canUndo() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  /** Undefined if nothing tells the speakers apart. */
  nameOf(number) {
    return this.#changes.names[number] || this.#firstName(number);
  }

  /** The finals that follow may be of audio that has been heard already. */
  expectRepeats() {
    this.#earlier = new Set(this.#heard);
  }

  /** It takes the place of earlier ones of the same audio, unless the user has changed those. */
  add(final) {
    const { channel, start, end, text } = final;
    const speaker = this.#numberOf(final);
    const overlaps = (old) => old.channel === channel && old.start < end && start < old.end;
    const repeated = [...this.#earlier].filter(overlaps);
    const isSame = (old) => old.text === text && old.speaker === speaker;
    const isKept = (old) => this.#touched.has(old.id) || isSame(old);
    const kept = repeated.filter(isKept);
    if (kept[0]?.start < start + SLACK_SECONDS && kept.at(-1).end > end - SLACK_SECONDS) return;

    const replaced = repeated.filter((old) => !isKept(old));
    for (const old of replaced) this.#earlier.delete(old);
    this.#heard = this.#heard.filter((old) => !replaced.includes(old));
    const place = this.#heard.findLastIndex((old) => old.start <= start) + 1;
    const id = ++lastId;
    this.#heard.splice(place, 0, { ...final, id, origin: id, speaker });
    this.#lines = undefined;
  }

  /** All the typing of one `visit` to a line is undone at once. */
  correct(line, typed, visit) {
    const retype = (part) => {
      const before = part.uncorrected ?? part;
      const { text, words } = corrected(before, typed);
      return { ...part, text, words, uncorrected: before };
    };
    this.#changeLines([line], retype, visit);
  }

  /** Drops what was typed in this visit. */
  abandon(visit) {
    if (visit === this.#visit) this.undo();
  }

  /** At this place in its text. Says whether there were words on both sides. */
  split(line, place) {
    if (split(line, place).length < 2) return false;
    this.#changeLines([line], (part) => {
      const [first, second] = split({ ...part, uncorrected: undefined }, place);
      return [first, { ...second, id: ++lastId }];
    });
    return true;
  }

  /** Without a speaker, to a new one. */
  give(lines, speaker = this.#voices.push({}) - 1) {
    this.#changeLines(lines, (part) => ({ ...part, speaker }));
  }

  /** Also holds for the turns that are yet to come. */
  merge(speaker, into) {
    const merged = { ...this.#changes.merged, [speaker]: into };
    for (const each in merged) if (merged[each] === speaker) merged[each] = into;
    this.#change({ merged });
  }

  rename(speaker, name) {
    if ((name || this.#firstName(speaker)) === this.nameOf(speaker)) return;
    this.#change({ names: { ...this.#changes.names, [speaker]: name } });
  }

  undo() {
    this.#step(this.#undos, this.#redos);
  }

  redo() {
    this.#step(this.#redos, this.#undos);
  }

  #partsOf(final) {
    return this.#changes.lines[final.id] ?? [final];
  }

  #numberOf({ channel, speaker }) {
    const known = this.#voices.findIndex((it) => it.channel === channel && it.speaker === speaker);
    return known < 0 ? this.#voices.push({ channel, speaker }) - 1 : known;
  }

  #firstName(number) {
    const { channel, speaker } = this.#voices[number];
    if (channel !== undefined && this.#voices.some((voice) => voice.channel)) {
      return `Channel ${channel + 1}${speaker === undefined ? "" : `, speaker ${speaker + 1}`}`;
    }
    if (channel === undefined || speaker !== undefined) return `Speaker ${number + 1}`;
  }

  #changeLines(chosen, change, visit) {
    const lines = { ...this.#changes.lines };
    for (const { id, origin } of chosen) {
      const parts = lines[origin] ?? this.#heard.filter((final) => final.id === origin);
      lines[origin] = parts.flatMap((part) => (part.id === id ? change(part) : part));
      this.#touched.add(origin);
    }
    this.#change({ lines }, visit);
  }

  #change(change, visit) {
    if (!visit || visit !== this.#visit) this.#undos.push(this.#changes);
    this.#redos = [];
    this.#become({ ...this.#changes, ...change }, visit);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.#changes);
    this.#become(from.pop());
  }

  #become(changes, visit) {
    this.#changes = changes;
    this.#visit = visit;
    this.#lines = undefined;
    this.onChange?.();
  }
}
