// The settings form, which shows only what the server offers.

import { byId, setText } from "./dom.js";
import { listMicrophones } from "./microphone.js";
import { languageName, sentence } from "./text.js";

const STORAGE = "tritone-settings";
const DEFAULTS = {
  model: "",
  language: "",
  hotwords: "",
  speakers: false,
  translate: false,
  pci: false,
  ssn: false,
  numbers: false,
  noise: "off",
};
const REDACTIONS = ["pci", "ssn", "numbers"];

export class Settings {
  #form = byId("settings");
  #fields = this.#form.elements;
  #wanted = { ...DEFAULTS, ...restore() }; // kept even while the chosen model lacks them
  #offer;

  constructor() {
    this.#fields.hotwords.value = this.#wanted.hotwords;
    this.#form.addEventListener("input", ({ target }) => this.#take(target));
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    byId("show-settings").onclick = () => this.#reveal(!this.#form.classList.contains("shown"));
    navigator.mediaDevices?.addEventListener("devicechange", () => this.listDevices());
    this.listDevices();
  }

  get key() {
    return this.#fields.key.value.trim();
  }

  get microphone() {
    return { device: this.#fields.device.value, noise: this.#fields.noise.value };
  }

  /** A function that gives a stream's options as they are now, whatever is chosen later. */
  snapshot() {
    const [wanted, offer] = [this.#wanted, this.#offer];
    return () => streamOptions(wanted, offer ?? this.#offer);
  }

  showServer({ state, offer, keyProblem }) {
    const isLocked = state === "locked";
    if (isLocked && byId("key-field").hidden) {
      byId("key-field").hidden = false;
      this.#reveal(true);
    }
    setText(byId("key-problem"), isLocked ? sentence(keyProblem) : "");
    this.#fields.key.ariaInvalid = isLocked;
    if (JSON.stringify(offer) === JSON.stringify(this.#offer)) return;
    this.#offer = offer;
    this.#draw();
  }

  askForKey() {
    this.#reveal(true);
    this.#fields.key.focus();
  }

  /** Devices have names only once the page may use one. */
  async listDevices() {
    const microphones = await listMicrophones();
    const menu = this.#fields.device;
    const chosen = menu.value;
    const options = microphones.map(
      ({ label, deviceId }) => new Option(label, deviceId, false, deviceId === chosen),
    );
    menu.replaceChildren(menu.options[0], ...options);
  }

  #reveal(shown) {
    this.#form.classList.toggle("shown", shown);
    byId("show-settings").setAttribute("aria-expanded", shown);
  }

  #take({ name, type, value, checked }) {
    if (!(name in DEFAULTS)) return;
    this.#wanted = { ...this.#wanted, [name]: type === "checkbox" ? checked : value };
    save(this.#wanted);
    if (this.#offer) this.#draw();
  }

  #draw() {
    const [fields, wanted, offer] = [this.#fields, this.#wanted, this.#offer];
    const { model, language, redacts } = chosen(wanted, offer);
    const showIf = (field, shown) => (field.closest("label, fieldset").hidden = !shown);

    fill(fields.model, offer.models.map(({ name }) => [name, name]));
    fields.model.value = model.name;
    showIf(fields.model, offer.models.length > 1);

    const languages = model.languages.map(({ tag }) => [languageName(tag, offer), tag]);
    languages.sort(([a], [b]) => a.localeCompare(b));
    fill(fields.language, [["Detect automatically", ""], ...languages]);
    fields.language.value = language?.tag ?? "";
    showIf(fields.language, languages.length > 1);

    showIf(fields.hotwords, model.hotwords);
    showIf(fields.speakers, model.speakers);
    showIf(fields.translate, model.translates);
    for (const name of ["speakers", "translate"]) fields[name].checked = wanted[name];

    showIf(fields.redaction, model.redacts);
    for (const name of REDACTIONS) {
      const isForced = offer.alwaysRedacts.includes(name);
      fields[name].checked = isForced || (redacts && wanted[name]);
      fields[name].disabled = isForced || !redacts;
    }
    const forced = offer.alwaysRedacts.length ? " This server always redacts some." : "";
    setText(byId("redaction-note"), `Only in English and Chinese.${forced}`);

    const problem = offer.rnnoiseProblem;
    fields.noise.querySelector("[value=rnnoise]").disabled = Boolean(problem);
    fields.noise.value = problem && wanted.noise === "rnnoise" ? "off" : wanted.noise;
    setText(byId("noise-note"), problem ? `RNNoise is off: ${problem}.` : "");
  }
}

/** What the server has of what is wanted. */
function chosen(wanted, { models }) {
  const model = models.find(({ name }) => name === wanted.model) ?? models[0];
  const language = model.languages.find(({ tag }) => tag === wanted.language);
  return { model, language, redacts: (language ?? model).redacts };
}

function streamOptions(wanted, offer) {
  const hotwords = wanted.hotwords.split(/[\n,，、]/).map((phrase) => phrase.trim());
  const all = {
    model: wanted.model || null,
    language: wanted.language || "auto",
    hotwords: hotwords.filter(Boolean),
    speakers: wanted.speakers,
    task: wanted.translate ? "translate" : null,
    redact: REDACTIONS.filter((name) => wanted[name]),
  };
  if (!offer) return all; // the server will say what it lacks
  const { model, language, redacts } = chosen(wanted, offer);
  return {
    model: offer.models.length > 1 ? model.name : null,
    language: language?.tag ?? "auto",
    hotwords: model.hotwords ? all.hotwords : null,
    speakers: model.speakers && all.speakers,
    task: model.translates ? all.task : null,
    redact: redacts ? all.redact : null,
  };
}

/** Leaves a menu alone if it has these [text, value] pairs, since it may be open. */
function fill(menu, entries) {
  const present = [...menu.options].map(({ text, value }) => [text, value]);
  if (String(present) === String(entries)) return;
  menu.replaceChildren(...entries.map((entry) => new Option(...entry)));
}

function save(wanted) {
  try {
    localStorage.setItem(STORAGE, JSON.stringify(wanted));
  } catch {
    // Storage is blocked or full. The settings still hold until the page is closed.
  }
}

function restore() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE));
    if (!Array.isArray(stored)) return stored;
    const [language, hotwords, suppressNoise] = stored; // as earlier releases wrote them
    return { language, hotwords, noise: suppressNoise ? "browser" : "off" };
  } catch {
    return {};
  }
}
