// Small pieces of wording.

const languageNames = new Intl.DisplayNames("en", { type: "language", fallback: "none" });

/** 1:05, or 2:01:05. */
export function clock(seconds) {
  return new Date(seconds * 1000)
    .toISOString()
    .slice(11, 19)
    .replace(/^\d+/, Math.floor(seconds / 3600))
    .replace(/^0:0?/, "");
}

/** Empty if there is no message. */
export function sentence(message) {
  if (!message) return "";
  return message.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

export function oneLine(text) {
  return text.replace(/[\s\p{Cc}]+/gu, " ").trim();
}

/** The server's name for it, or else the browser's. */
export function languageName(tag, offer) {
  const offered = offer?.models.flatMap((model) => model.languages).find((it) => it.tag === tag);
  try {
    return offered?.name ?? languageNames.of(tag) ?? tag;
  } catch {
    return tag;
  }
}
