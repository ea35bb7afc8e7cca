// Gives a corrected text the times of the words that were heard.

import { oneLine } from "./text.js";

const UNSPACED = "\\p{sc=Han}\\p{sc=Hira}\\p{sc=Kana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Mymr}";
// A word, or a character of a script without spaces, with the punctuation after it.
const UNIT = new RegExp(`[${UNSPACED}][\\p{M}\\p{P}]*|[^\\s${UNSPACED}]+`, "gu");

/** Each word with its place in the text, from `first` to `stop`: only the text knows its spaces. */
export function placeWords({ text, words }) {
  let stop = 0;
  return words.flatMap(({ word, start, end }) => {
    const first = text.indexOf(word, stop);
    if (first < 0) return [];
    stop = first + word.length;
    return [{ word, first, stop, start, end }];
  });
}

/** Words that stayed keep their times, and new ones share the time of those they replace. */
export function corrected(heard, typed) {
  const text = oneLine(typed);
  if (text === heard.text) return heard;
  const old = timedUnits(heard);
  if (!old.length) return { ...heard, text, words: [] };

  const units = text.match(UNIT) ?? [];
  const words = [];
  let next = 0; // of the old units
  for (const [from, to] of [...unchanged(old, units), [old.length, units.length]]) {
    const gap = { start: words.at(-1)?.end ?? heard.start, end: old[from]?.start ?? heard.end };
    words.push(...replacing(old.slice(next, from), units.slice(words.length, to), gap));
    if (old[from]) words.push({ ...old[from], word: units[to] });
    next = from + 1;
  }
  return { ...heard, text, words };
}

/** In two, before the word that this place in its text lies in or before. */
export function split(final, place) {
  const { text, start, end } = final;
  const cut = [...text.matchAll(UNIT)].find((unit) => unit.index + unit[0].length > place)?.index;
  if (!cut) return [final];
  const placed = placeWords(final);
  const before = placed.filter(({ first }) => first < cut);
  const after = placed.slice(before.length);
  const time = after[0]?.start ?? start + ((end - start) * cut) / text.length;
  return [
    { ...final, text: text.slice(0, cut).trim(), words: before, end: before.at(-1)?.end ?? time },
    { ...final, text: text.slice(cut), words: after, start: time },
  ];
}

/** None for a model without word times. */
function timedUnits(final) {
  const placed = placeWords(final);
  if (placed.some(({ start }) => start === null)) return [];
  return placed.flatMap(({ first, stop, start, end }, index) => {
    const units = final.text.slice(first, stop).match(UNIT) ?? [];
    return evenly(units, start, end ?? placed[index + 1]?.start ?? final.end);
  });
}

function replacing(old, units, gap) {
  if (old.length === units.length) return old.map((each, at) => ({ ...each, word: units[at] }));
  return evenly(units, (old[0] ?? gap).start, (old.at(-1) ?? gap).end);
}

function evenly(units, start, end) {
  const at = (index) => start + (Math.max(0, end - start) * index) / units.length;
  return units.map((word, index) => ({ word, start: at(index), end: at(index + 1) }));
}

/** The pairs of indices in a longest common subsequence, ignoring case and punctuation. */
function unchanged(old, units) {
  const bare = (word) => word.toLowerCase().replace(/\p{P}/gu, "");
  const [a, b] = [old.map(({ word }) => bare(word)), units.map(bare)];
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const skipping = Math.max(longest[i + 1][j], longest[i][j + 1]);
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : skipping;
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) pairs.push([i++, j++]);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}
