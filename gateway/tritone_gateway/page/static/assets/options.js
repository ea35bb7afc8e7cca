// What the settings ask of a stream, given what the server offers.

import { languageName } from "./text.js";

export const DEFAULTS = {
  model: "",
  language: "",
  hotwords: "",
  speakers: false,
  count: "",
  translate: false,
  channels: false,
  pci: false,
  ssn: false,
  numbers: false,
  noise: "off",
};
export const REDACTIONS = ["pci", "ssn", "numbers"];
export const MOST_SPEAKERS = 32;

const MOST_HOTWORDS = 5000;
const LONGEST_HOTWORD = 100;
const UNKNOWN_MODEL = { languages: [], hotwords: true, speakers: true, translates: true };

/** What the server has of what is wanted. */
export function chosen(wanted, { models }) {
  const model = models.find(({ name }) => name === wanted.model) ?? models[0];
  return { model, language: model.languages.find(({ tag }) => tag === wanted.language) };
}

export function tickedMasks(wanted) {
  return REDACTIONS.filter((name) => wanted[name]);
}

/** What the model lacks is left out, but never a mask: the server applies that, or refuses. */
export function streamOptions(wanted, offer) {
  const { model, language } = chosen(wanted, offer ?? { models: [UNKNOWN_MODEL] });
  const hotwords = wanted.hotwords.split(/[\n,，、]/).map((phrase) => phrase.trim());
  const speakers = model.speakers && wanted.speakers;
  const count = (speakers && Number(wanted.count)) || null;
  return {
    model: (offer ? offer.models.length > 1 && model.name : wanted.model) || null,
    language: (offer ? language?.tag : wanted.language) || "auto",
    hotwords: model.hotwords ? hotwords.filter(Boolean) : [],
    speakers,
    min_speakers: count,
    max_speakers: count,
    task: model.translates && wanted.translate ? "translate" : null,
    split_channels: wanted.channels,
    redact: tickedMasks(wanted),
  };
}

/** By field, why the server would refuse these settings. */
export function problems(wanted, offer) {
  const { hotwords, redact } = streamOptions(wanted, offer);
  return {
    redaction: redact.length && offer ? redactionProblem(wanted, offer) : undefined,
    hotwords: hotwordProblem(hotwords),
  };
}

function redactionProblem(wanted, offer) {
  const { model, language } = chosen(wanted, offer);
  if (!model.redacts) return "this model cannot redact numbers. Change it, or untick them";
  if (language?.redacts === false) {
    const name = languageName(language.tag, offer);
    return `numbers cannot be redacted in ${name}. Change the language, or untick them`;
  }
}

function hotwordProblem(hotwords) {
  const long = hotwords.map((phrase) => [...phrase]).find(({ length }) => length > LONGEST_HOTWORD);
  if (long) {
    const start = long.slice(0, 20).join("");
    return `the hotword “${start}…” is too long. Each may have ${LONGEST_HOTWORD} characters`;
  }
  if (hotwords.length > MOST_HOTWORDS) return `there may be at most ${MOST_HOTWORDS} hotwords`;
}
