export function byId(id) {
  return document.getElementById(id);
}

export function create(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export function fromTemplate(id) {
  return document.importNode(byId(id).content.firstElementChild, true);
}

/** A screen reader announces each change of a live region, even to the same text. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // Safari reads it after the click
}
