// One transcript's speakers: their colours, and the names that the user gives them.

import { create } from "./dom.js";
import { oneLine } from "./text.js";

const FIRST_HUE = 275;
const GOLDEN_ANGLE = 137.5; // each hue falls far from all those before it
const LONGEST_NAME = 40;

export class Speakers {
  /** By their numbers. */
  names = {};
  #buttons = [];
  #onRenamed;

  constructor(onRenamed) {
    this.#onRenamed = onRenamed;
  }

  /** To go above a turn. */
  label(speaker) {
    this.names[speaker] ??= unnamed(speaker);
    const button = create("button", { textContent: this.names[speaker], title: "Rename" });
    button.onclick = () => this.#askForName(speaker, button);
    this.#buttons.push({ speaker, button });
    const label = create("div", { className: "speaker" });
    label.style.setProperty("--hue", FIRST_HUE + GOLDEN_ANGLE * speaker);
    label.append(button);
    return label;
  }

  #askForName(speaker, button) {
    const field = create("input", { value: this.names[speaker], maxLength: LONGEST_NAME });
    field.ariaLabel = "Speaker's name";
    const close = (keep) => {
      field.onblur = null;
      if (keep) this.#rename(speaker, oneLine(field.value) || unnamed(speaker));
      field.replaceWith(button);
    };
    field.onblur = () => close(true);
    field.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      close(event.key === "Enter");
      button.focus();
    };
    button.replaceWith(field);
    field.focus();
    field.select();
  }

  #rename(renamed, name) {
    if (name === this.names[renamed]) return;
    this.names[renamed] = name;
    for (const { speaker, button } of this.#buttons) button.textContent = this.names[speaker];
    this.#onRenamed();
  }
}

function unnamed(speaker) {
  return `Speaker ${speaker + 1}`;
}
