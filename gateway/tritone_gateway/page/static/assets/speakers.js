// The speakers' colours, and the menu that names one, gives a turn away or merges two.

import { create, fromTemplate } from "./dom.js";
import { oneLine } from "./text.js";

const FIRST_HUE = 275;
const GOLDEN_ANGLE = 137.5; // each hue falls far from all those before it

export function colour(element, speaker) {
  element.style.setProperty("--hue", FIRST_HUE + GOLDEN_ANGLE * speaker);
  return element;
}

/** `refocus` takes the keyboard back, unless it has left the menu by itself. */
export function openSpeakerMenu(parent, turn, transcript, refocus) {
  const [{ speaker, name }] = turn;
  const menu = fromTemplate("speaker-menu");
  const field = Object.assign(menu.querySelector("input"), { value: name });
  const close = (keepsName) => {
    menu.removeEventListener("focusout", leave);
    menu.remove();
    if (keepsName) transcript.rename(speaker, oneLine(field.value));
  };
  const leave = ({ relatedTarget }) => menu.contains(relatedTarget) || close(true);
  const choice = (textContent, act) => {
    const onclick = () => {
      close(true);
      act();
      refocus();
    };
    return create("button", { textContent, onclick, className: "chip" });
  };

  const others = new Set(transcript.lines.filter(({ text }) => text).map((line) => line.speaker));
  others.delete(speaker);
  const choices = (act) =>
    [...others].map((other) => colour(choice(transcript.nameOf(other), () => act(other)), other));
  menu.querySelector(".give").append(
    ...choices((other) => transcript.give(turn, other)),
    choice("A new speaker", () => transcript.give(turn)),
  );
  menu.querySelector(".merge").append(...choices((other) => transcript.merge(speaker, other)));
  menu.querySelector(".merge").hidden = !others.size;

  menu.addEventListener("focusout", leave);
  menu.onkeydown = (event) => {
    const keeps = event.key === "Enter" && event.target === field;
    if (event.isComposing || !(keeps || event.key === "Escape")) return;
    event.preventDefault();
    close(keeps);
    refocus();
  };
  parent.querySelector(".speaker").after(menu);
  field.select();
  field.focus({ preventScroll: true });
  menu.scrollIntoView({ block: "nearest" });
}
