// Keeps hold of what the page opens, and of what it shows only for a moment.
window.seen = { tracks: [], contexts: [], players: [], workers: [], starts: [], loudest: 0 };
Object.assign(seen, { partials: [], texts: new Set() });
const keep = (name, list) => {
  window[name] = new Proxy(window[name], {
    construct: (Kind, given) => list[list.push(new Kind(...given)) - 1],
  });
};
keep("AudioContext", seen.contexts);
keep("Audio", seen.players);
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const media = await getUserMedia(wanted);
  seen.tracks.push(...media.getTracks());
  return media;
};
window.Worker = class extends Worker {
  constructor(...given) {
    super(...given);
    seen.workers.push(this);
    this.addEventListener("message", ({ data: { settings } }) => {
      if (settings) seen.starts.push(settings);
    });
  }
};
new MutationObserver(() => {
  seen.partials.push(document.querySelector(".partial:not([hidden])")?.textContent);
  for (const line of document.querySelectorAll(".segment p")) seen.texts.add(line.textContent);
  seen.loudest = Math.max(seen.loudest, document.querySelector("#meter")?.ariaValueNow ?? 0);
}).observe(document, { subtree: true, childList: true, attributes: true });
