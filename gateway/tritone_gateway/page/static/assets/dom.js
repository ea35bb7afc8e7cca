const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PX = 22;

let lastClick;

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

/** Half a double-click changes what is under the pointer, so the other half must do nothing. */
export function onSingleClick(button, act) {
  button.onclick = (click) => {
    const last = lastClick;
    lastClick = click;
    // The keyboard's `detail` is 0. Not all browsers count on when the element has changed.
    const repeats =
      click.detail === 1 &&
      click.timeStamp - last?.timeStamp < DOUBLE_CLICK_MS &&
      Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY) < DOUBLE_CLICK_PX;
    if (click.detail < 2 && !repeats) act();
  };
}

/** If the change hides what has the keyboard's focus, that goes to `heir` and not to the body. */
export function keepingFocus(heir, change) {
  const focused = document.activeElement;
  change();
  const hasMoved = ![focused, document.body].includes(document.activeElement);
  if (!hasMoved && !focused.getClientRects().length) heir.focus({ preventScroll: true });
}
