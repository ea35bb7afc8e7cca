// A microphone that plays `window.spoken`, if there is any, at each opening.
// Firefox's simulated one only hums, and Chromium's has one file, which it starts without waiting.
const { AudioContext } = window;
const waiting = new WeakMap();
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const media = await getUserMedia(wanted);
  if (!window.spoken) return media;
  const [device] = media.getTracks();
  const settings = device.getSettings();
  device.stop();
  const context = new AudioContext({ sampleRate: window.deviceRate });
  const buffer = await context.decodeAudioData(Uint8Array.fromBase64(window.spoken).buffer);
  const source = new AudioBufferSourceNode(context, { buffer });
  const { stream } = source.connect(context.createMediaStreamDestination());
  const { spoken } = window;
  source.onended = () => (window.played = spoken);
  waiting.set(stream, source);
  stream.getTracks()[0].getSettings = () => settings;
  return stream;
};

// It speaks once the page listens, or a busy machine would miss its first word.
const { createMediaStreamSource } = AudioContext.prototype;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  this.resume().then(() => waiting.get(stream)?.start(), () => {});
  return createMediaStreamSource.call(this, stream);
};
