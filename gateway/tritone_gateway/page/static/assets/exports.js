// A transcript's lines, in the shapes in which they leave the page.

export function plainText(lines) {
  return spoken(lines)
    .map(({ name, text }) => `${name ? `[${name}] ` : ""}${text}\n`)
    .join("");
}

/** What the server needs to cut them. */
export function subtitles(lines, format) {
  const named = lines.filter(({ name }) => name);
  const names = Object.fromEntries(named.map(({ speaker, name }) => [speaker, name]));
  return { format, finals: spoken(lines).map(toFinal), names };
}

/** A tag that the user has deleted still silences its digits, and so does one that they typed. */
export function masks({ heard, lines }, isSplit) {
  const tagged = [...heard, ...lines].filter(({ text }) => text.includes("["));
  return { finals: tagged.map(toFinal), isSplit };
}

function spoken(lines) {
  return lines.filter(({ text }) => text);
}

function toFinal({ channel, text, start, end, words, speaker, name }) {
  words = words.map(({ word, start, end }) => ({ word, start, end }));
  return { channel, text, start, end, words, speaker: name ? speaker : null };
}
