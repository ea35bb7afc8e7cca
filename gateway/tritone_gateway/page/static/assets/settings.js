// The settings form, which shows only what the server offers.

import { byId, setText } from "./dom.js";
import { listMicrophones, onMicrophonesChanged } from "./microphone.js";
import { DEFAULTS, MOST_SPEAKERS, REDACTIONS, chosen, problems, tickedMasks } from "./options.js";
import { languageName, sentence } from "./text.js";

const STORAGE = "tritone-settings";

export class Settings {
  /** Is replaced at each change. What the chosen model lacks stays in it. */
  wanted = { ...DEFAULTS, ...restore() };
  onChange;
  onMicrophoneChange;
  #form = byId("settings");
  #fields = this.#form.elements;
  #offer;
  #stored = restore(); // as this tab last saw them

  constructor() {
    const counts = Array.from({ length: MOST_SPEAKERS }, (_, index) => new Option(index + 1));
    this.#fields.count.append(...counts);
    this.#form.addEventListener("input", ({ target }) => this.#take(target));
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    byId("show-settings").onclick = () => this.#reveal(!this.#form.classList.contains("shown"));
    // Another tab has changed them, perhaps while this one lay in the browser's history.
    window.onstorage = window.onpageshow = () => this.#change({});
    onMicrophonesChanged(() => this.listDevices());
    this.listDevices();
    this.#draw();
  }

  get key() {
    return this.#fields.key.value.trim();
  }

  get microphone() {
    return { device: this.#fields.device.value, noise: this.#fields.noise.value };
  }

  showServer({ state, offer, problem }) {
    const isLocked = state === "locked";
    if (isLocked && byId("key-field").hidden) {
      byId("key-field").hidden = false;
      this.#reveal(true);
    }
    setText(byId("key-problem"), isLocked ? sentence(problem) : "");
    this.#fields.key.ariaInvalid = isLocked;
    if (JSON.stringify(offer) === JSON.stringify(this.#offer)) return;
    this.#offer = offer;
    this.#draw();
  }

  /** Takes the user to the first field that keeps a recording from starting, if there is one. */
  showProblem() {
    const field = this.#form.querySelector("[aria-invalid=true]");
    if (field) this.#reveal(true);
    field?.focus();
    return Boolean(field);
  }

  /** Devices have names only once the page may use one. */
  async listDevices() {
    const microphones = await listMicrophones();
    const menu = this.#fields.device;
    const present = menu.value;
    const options = microphones.map(
      ({ label, deviceId }) => new Option(label, deviceId, false, deviceId === present),
    );
    menu.replaceChildren(menu.options[0], ...options);
  }

  #reveal(shown) {
    this.#form.classList.toggle("shown", shown);
    byId("show-settings").setAttribute("aria-expanded", shown);
  }

  #take({ name, type, value, checked }) {
    if (name === "device") this.onMicrophoneChange();
    if (name in DEFAULTS) this.#change({ [name]: type === "checkbox" ? checked : value });
  }

  /** Takes in what other tabs have changed, and stores no more than this one has. */
  #change(own) {
    const { noise } = this.wanted;
    const stored = restore();
    const news = Object.entries(stored).filter(([name, value]) => value !== this.#stored[name]);
    if (Object.keys(own).length) save({ ...stored, ...own });
    this.#stored = restore();
    this.wanted = { ...this.wanted, ...Object.fromEntries(news), ...own };
    this.#draw();
    this.onChange();
    if (noise !== this.wanted.noise) this.onMicrophoneChange();
  }

  #draw() {
    const [fields, wanted, offer] = [this.#fields, this.wanted, this.#offer];
    const found = problems(wanted, offer);
    for (const name of ["hotwords", "count", "noise"]) {
      if (fields[name].value !== wanted[name]) fields[name].value = wanted[name];
    }
    for (const name of ["speakers", "translate", "channels"]) fields[name].checked = wanted[name];
    for (const name of REDACTIONS) {
      fields[name].disabled = Boolean(offer?.alwaysRedacts.includes(name));
      fields[name].checked = fields[name].disabled || wanted[name];
      fields[name].ariaInvalid = Boolean(wanted[name] && found.redaction);
    }
    fields.hotwords.ariaInvalid = Boolean(found.hotwords);
    for (const name of ["hotwords", "redaction"]) {
      setText(byId(`${name}-problem`), sentence(found[name]));
    }
    if (offer) this.#drawOffer(fields, wanted, offer);
  }

  #drawOffer(fields, wanted, offer) {
    const { model, language } = chosen(wanted, offer);
    const showIf = (field, shown) => (field.closest("#settings > *").hidden = !shown);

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
    showIf(fields.count, model.speakers && wanted.speakers);
    byId("count-note").hidden = !wanted.channels;
    showIf(fields.translate, model.translates);
    showIf(fields.redaction, model.redacts || tickedMasks(wanted).length);
    const note = "Only in English and Chinese. Transcripts under way are masked too.";
    const forced = offer.alwaysRedacts.length ? " This server always redacts some." : "";
    setText(byId("redaction-note"), note + forced);

    const problem = offer.rnnoiseProblem;
    fields.noise.querySelector("[value=rnnoise]").disabled = Boolean(problem);
    if (problem && wanted.noise === "rnnoise") fields.noise.value = "off";
    setText(byId("noise-note"), problem ? `RNNoise is off: ${problem}.` : "");
  }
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
    if (!Array.isArray(stored)) return stored ?? {};
    const [language, hotwords, suppressNoise] = stored; // as earlier releases wrote them
    return { language, hotwords, noise: suppressNoise ? "browser" : "off" };
  } catch {
    return {};
  }
}
