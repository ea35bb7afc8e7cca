// A microphone that plays `window.spoken`, if there is any, at each opening.
// Firefox's simulated one only hums, and Chromium's has one file, which it starts without waiting.
//
// A busy machine drops audio between two clocks. So the speech is played on the page's own clock,
// from the moment that it listens. The device carries only a tone, to show that it is heard too.
const { AudioContext } = window;
const speeches = new WeakMap();
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const media = await getUserMedia(wanted);
  const { spoken } = window;
  if (!spoken) return media;
  const [device] = media.getTracks();
  const settings = device.getSettings();
  device.stop();
  const context = new AudioContext({ sampleRate: window.deviceRate });
  const tone = new OscillatorNode(context);
  const { stream } = tone.connect(context.createMediaStreamDestination());
  tone.start();
  const buffer = await context.decodeAudioData(Uint8Array.fromBase64(spoken).buffer);
  speeches.set(stream, { spoken, buffer });
  stream.getTracks()[0].getSettings = () => settings;
  return stream;
};

const { createMediaStreamSource } = AudioContext.prototype;
AudioContext.prototype.createMediaStreamSource = function (stream) {
  const device = createMediaStreamSource.call(this, stream);
  if (!speeches.has(stream)) return device;
  const { spoken, buffer } = speeches.get(stream);
  const analyser = device.connect(new AnalyserNode(this));
  window.rateHeard = () => {
    const samples = new Float32Array(analyser.fftSize);
    analyser.getFloatTimeDomainData(samples);
    return device.mediaStream.active && samples.some(Boolean) && buffer.sampleRate;
  };
  const speech = new AudioBufferSourceNode(this, { buffer });
  speech.onended = () => (window.played = spoken);
  speech.start();
  return speech;
};
