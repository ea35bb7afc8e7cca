// Firefox's simulated microphone only hums. This one plays `window.spoken` at each opening.
const { AudioContext } = window;
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const [device] = (await getUserMedia(wanted)).getTracks();
  const settings = device.getSettings();
  device.stop();
  const context = new AudioContext({ sampleRate: window.deviceRate });
  const buffer = await context.decodeAudioData(Uint8Array.fromBase64(window.spoken).buffer);
  const source = new AudioBufferSourceNode(context, { buffer });
  const { stream } = source.connect(context.createMediaStreamDestination());
  source.start();
  stream.getTracks()[0].getSettings = () => settings;
  return stream;
};

// Takes what the page saves.
window.saved = [];
const blobs = {};
const createObjectURL = URL.createObjectURL;
URL.createObjectURL = (blob) => {
  const address = createObjectURL(blob);
  blobs[address] = blob;
  return address;
};
HTMLAnchorElement.prototype.click = async function () {
  saved.push({ name: this.download, contents: (await blobs[this.href].bytes()).toBase64() });
};
