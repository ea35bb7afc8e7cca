// A microphone that plays `window.spoken`, if there is any, at each opening.
// Firefox's simulated one only hums, and Chromium's has one file, which it starts without waiting.
//
// A busy machine drops audio between two clocks. So the device itself carries only a tone, at its
// own rate. Once the page hears that, the speech is played on the page's clock and arrives whole.
const { AudioContext } = window;
const speeches = new WeakMap();
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const media = await getUserMedia(wanted);
  if (!window.spoken) return media;
  const [device] = media.getTracks();
  const settings = device.getSettings();
  device.stop();
  const context = new AudioContext({ sampleRate: window.deviceRate });
  const tone = new OscillatorNode(context);
  const { stream } = tone.connect(context.createMediaStreamDestination());
  tone.start();
  speeches.set(stream, window.spoken);
  stream.getTracks()[0].getSettings = () => settings;
  return stream;
};

const { createMediaStreamSource } = AudioContext.prototype;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  const device = createMediaStreamSource.call(this, stream);
  if (!speeches.has(stream)) return device;
  const speech = new AudioBufferSourceNode(this);
  play(speeches.get(stream), speech, device);
  return speech;
};

async function play(spoken, speech, device) {
  const { context, mediaStream } = device;
  speech.buffer = await context.decodeAudioData(Uint8Array.fromBase64(spoken).buffer);
  const analyser = device.connect(new AnalyserNode(context));
  const heard = new Float32Array(analyser.fftSize);
  while (!heard.some(Boolean)) {
    await new Promise((resolve) => setTimeout(resolve, 20));
    if (!mediaStream.active) return;
    analyser.getFloatTimeDomainData(heard);
  }
  speech.onended = () => (window.played = spoken);
  speech.start();
}
