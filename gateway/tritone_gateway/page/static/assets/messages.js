// What a card says of its state, in the user's words.

import { clock, languageName, sentence } from "./text.js";

const BEHIND_SECONDS = 5;
const ERRORS = {
  lost: "the connection to the server was lost",
  refused:
    "the WebSocket was refused. A proxy must pass WebSockets on, " +
    `and the server may need --allow-origin ${location.origin}`,
  unreadable: "the file can no longer be read. It may have been moved, changed or deleted",
  unmasked: "this version was stopped when a mask was ticked",
  unavailable: "the server stopped transcribing",
  expired: "the server stopped transcribing",
  shutting_down: "the server was shutting down",
  overloaded: "the server is busy",
};
const UNREDACTABLE = /^redact knows only .* not '(.+)'$/;
const SETTINGS = { task: "translation", min_speakers: "speakers", max_speakers: "speakers" };

export function status(card, duration, offer) {
  const { state, error, heard, isInterrupted } = card.reading;
  if (card.isRecording) {
    if (error) return "Still recording, without captions";
    return card.stream.seconds - heard > BEHIND_SECONDS ? "Listening · Catching up" : "Listening";
  }
  if (state === "waiting") return "Waiting";
  if (isInterrupted) return "Interrupted";
  if (state === "failed") return card.hasText ? "Incomplete" : "Failed";
  if (state === "done") return summary(card.reading, offer);
  if (!duration) return `Transcribing · ${clock(heard)}`;
  return `Transcribing · ${clock(Math.min(heard, duration))} of ${clock(duration)}`;
}

export function failure(card, server) {
  const { code, message, retryable } = card.reading.error;
  const language = message?.match(UNREDACTABLE)?.[1];
  if (language) {
    const name = languageName(language, server.offer);
    return `Numbers cannot be redacted in ${name}, so its text is not shown.`;
  }
  if (!retryable) return sentence(message ?? ERRORS[code]);
  const reason = sentence(server.problem ?? ERRORS[code] ?? message);
  return card.willResume ? `${reason} The transcript will go on by itself.` : reason;
}

export function notes(card) {
  const { state, ready, isLive } = card.reading;
  const ignored = new Set(
    ready?.unsupported.map((name) =>
      name === "hotwords" && ready.unspellable_hotwords
        ? `the hotwords ${ready.unspellable_hotwords.join(", ")}`
        : (SETTINGS[name] ?? name),
    ),
  );
  const waitsForSpeakers = ready?.settings.speakers && !ignored.has("speakers") && !isLive;
  return [
    ignored.size && `This model ignores: ${[...ignored].join(", ")}.`,
    card.stream?.isDenoiserMissing && "RNNoise could not be loaded, so the noise was left in.",
    state === "running" && waitsForSpeakers && "With speaker labels, the text comes at the end.",
    state === "done" && !card.hasText && "No speech was found.",
  ].filter(Boolean);
}

function summary({ heard, transcript, ready, isTranslated, isRedacted }, offer) {
  const languages = new Set(transcript.heard.map(({ language }) => language).filter(Boolean));
  return [
    clock(heard),
    ...[...languages].map((tag) => languageName(tag, offer)),
    offer?.models.length > 1 && ready.settings.model,
    isTranslated && "Translated",
    isRedacted && "Redacted",
  ]
    .filter(Boolean)
    .join(" · ");
}
