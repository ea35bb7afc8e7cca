// A microphone that plays `window.spoken`, if there is any, at each opening.
// Firefox's simulated one only hums, and Chromium's has one file for the browser's whole life.
const { AudioContext } = window;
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
  source.start();
  stream.getTracks()[0].getSettings = () => settings;
  return stream;
};
