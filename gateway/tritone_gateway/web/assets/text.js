// Finals as plain text and as subtitles.

const CUE_COLUMNS = 84; // two lines
const CUE_SECONDS = 7;
const CUE_PAUSE_SECONDS = 1;
const SHORTEST_CUE_SECONDS = 1;
const WIDE = /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{scx=Hang}]/gu;
const SENTENCE_END = /[.!?。！？]["'”’]?$/;

export const FORMATS = {
  txt: (finals) => finals.map(({ text }) => `${text}\n`).join(""),
  srt: (finals) =>
    toCues(finals)
      .map((cue, index) => `${index + 1}\n${times(cue, ",")}\n${defuse(cue.text)}\n\n`)
      .join(""),
  vtt: (finals) =>
    "WEBVTT\n\n" +
    toCues(finals)
      .map((cue) => `${times(cue, ".")}\n${escape(cue.text)}\n\n`)
      .join(""),
};

/** 1:05, or 2:01:05. */
export function clock(seconds) {
  return timestamp(seconds, ".").slice(0, -4).replace(/^0(0:0?)?/, "");
}

/** Each word with its place in the text, from `first` to `stop`: only the text knows its spaces. */
export function placeWords({ text, words }) {
  let stop = 0;
  return words.flatMap(({ word, start, end }) => {
    const first = text.indexOf(word, stop);
    if (first < 0) return [];
    stop = first + word.length;
    return [{ first, stop, start, end }];
  });
}

/** Short cues stay up long enough to be read, unless the next is due. */
function toCues(finals) {
  return finals.flatMap(splitIntoCues).map(({ start, end, text }, index, cues) => {
    const due = cues[index + 1]?.start ?? Infinity;
    return { start, end: Math.min(Math.max(end, start + SHORTEST_CUE_SECONDS), due), text };
  });
}

function splitIntoCues(final) {
  const between = (first, stop) => final.text.slice(first, stop).replace(/\s+/g, " ").trim();
  // For a model without word times: as if it had all been said at an even pace.
  const timeAt = (place) => final.start + ((final.end - final.start) * place) / final.text.length;
  const cues = [];
  for (const word of placeWords(final)) {
    const cue = cues.at(-1);
    const start = word.start ?? timeAt(word.first);
    const end = word.end ?? word.start ?? timeAt(word.stop);
    const fits =
      cue &&
      !SENTENCE_END.test(between(cue.first, word.first)) &&
      columns(between(cue.first, word.stop)) <= CUE_COLUMNS &&
      end - cue.start <= CUE_SECONDS &&
      start - cue.end <= CUE_PAUSE_SECONDS;
    if (fits || cue?.start >= start) cue.end = end;
    else cues.push({ first: cue ? word.first : 0, start, end });
  }
  if (!cues.length) cues.push({ first: 0, start: final.start, end: final.end });
  return cues.map((cue, index) => ({ ...cue, text: between(cue.first, cues[index + 1]?.first) }));
}

function columns(text) {
  return text.length + (text.match(WIDE)?.length ?? 0);
}

function times({ start, end }, point) {
  return `${timestamp(start, point)} --> ${timestamp(end, point)}`;
}

function timestamp(seconds, point) {
  const total = Math.round(seconds * 1000);
  const digits = (value, count = 2) => String(Math.floor(value)).padStart(count, "0");
  const parts = [total / 3_600_000, (total / 60_000) % 60, (total / 1000) % 60];
  return parts.map((part) => digits(part)).join(":") + point + digits(total % 1000, 3);
}

function escape(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** SRT has no escapes, so an invisible joiner breaks up what a player would take as markup. */
function defuse(text) {
  return text.replace(/[<{]|--(?=>)/g, "$&\u2060");
}
