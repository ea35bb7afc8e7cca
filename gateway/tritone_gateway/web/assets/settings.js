// The settings form. The browser remembers all of it but the API key.

import { listMicrophones } from "./microphone.js";

const LANGUAGES = `af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl
  gu ha haw he hi hr ht hu hy id is it ja ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my
  ne nl nn no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur
  uz vi yi yo yue zh-CN zh-TW`.split(/\s+/);
const STORAGE = "tritone-settings";

const languageNames = new Intl.DisplayNames("en", { type: "language" });

export function languageName(tag) {
  try {
    return languageNames.of(tag);
  } catch {
    return tag;
  }
}

export class Settings {
  #fields;

  constructor(form) {
    this.#fields = form.elements;
    const languages = LANGUAGES.map((tag) => new Option(languageName(tag), tag));
    this.#fields.language.append(...languages.sort((a, b) => a.text.localeCompare(b.text)));
    this.#restore();
    form.addEventListener("input", () => this.#save());
    form.addEventListener("submit", (event) => event.preventDefault());
    navigator.mediaDevices?.addEventListener("devicechange", () => this.listDevices());
    this.listDevices();
  }

  get key() {
    return this.#fields.key.value.trim();
  }

  /** Options for the stream's `start`. */
  get recognition() {
    const { language, hotwords } = this.#fields;
    const phrases = hotwords.value.split(/[\n,，、]/).map((phrase) => phrase.trim());
    return { language: language.value || "auto", hotwords: phrases.filter(Boolean) };
  }

  get microphone() {
    return { device: this.#fields.device.value, suppressNoise: this.#fields.suppressNoise.checked };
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

  #save() {
    const { language, hotwords, suppressNoise } = this.#fields;
    const values = [language.value, hotwords.value, suppressNoise.checked];
    try {
      localStorage.setItem(STORAGE, JSON.stringify(values));
    } catch {
      // Storage is blocked or full. The settings still hold until the page is closed.
    }
  }

  #restore() {
    const { language, hotwords, suppressNoise } = this.#fields;
    try {
      const values = JSON.parse(localStorage.getItem(STORAGE));
      if (values) [language.value, hotwords.value, suppressNoise.checked] = values;
    } catch {
      // Storage is blocked.
    }
  }
}
