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

/** What the server needs to silence them. Only a final with a tag needs its words. */
export function masks({ transcript, heard, ready }) {
  const brief = (line) => toFinal(line.text.includes("[") ? line : { ...line, words: [] });
  const { task, split_channels } = ready.settings;
  return {
    heard: transcript.heard.map(brief),
    corrected: spoken(transcript.lines).map(brief),
    duration: heard,
    task,
    split_channels,
  };
}

function spoken(lines) {
  return lines.filter(({ text }) => text);
}

function toFinal({ channel, text, start, end, words, speaker, name }) {
  words = words.map(({ word, start, end }) => ({ word, start, end }));
  return { channel, text, start, end, words, speaker: name ? speaker : null };
}
