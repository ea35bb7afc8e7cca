// Runs in the page, on the page's own modules.

async function modules() {
  const names = ["microphone", "denoiser", "framer", "recording", "dom"];
  const loading = names.map((name) => import(new URL(`assets/${name}.js`, location)));
  return Object.assign({}, ...(await Promise.all(loading)));
}

/** Reads the track itself: on a busy machine, an AudioContext's clock drops some of its audio. */
window.capture = async (noise, seconds) => {
  const { requestMicrophone } = await modules();
  const [track] = (await requestMicrophone({ noise })).getAudioTracks();
  const blocks = [];
  let heard = 0;
  for await (const data of new MediaStreamTrackProcessor({ track, maxBufferSize: 6000 }).readable) {
    blocks.push(new Float32Array(data.numberOfFrames));
    data.copyTo(blocks.at(-1), { planeIndex: 0, format: "f32-planar" });
    window.captured = { blocks, rate: data.sampleRate };
    heard += data.numberOfFrames / data.sampleRate;
    data.close();
    if (heard >= seconds) break;
  }
  track.stop();
};

/** What the worker makes of the capture, and the milliseconds that it takes for 10 ms. */
window.send = async (denoise) => {
  const { Denoiser, Framer, Recording, loadRnnoise } = await modules();
  const recording = new Recording();
  const framer = new Framer((pcm) => recording.add(pcm));
  framer.open(window.captured.rate, denoise ? new Denoiser(await loadRnnoise()) : undefined);
  const start = performance.now();
  for (const block of window.captured.blocks) framer.push(block);
  framer.close();
  framer.flush();
  window.sent = recording.toWavs().audio;
  return (performance.now() - start) / (100 * recording.seconds);
};

window.save = async () => (await modules()).download(window.sent, "sent.wav");

/** The milliseconds that RNNoise alone takes for a frame. */
window.denoise = async () => {
  const { Denoiser, loadRnnoise } = await modules();
  const denoiser = new Denoiser(await loadRnnoise());
  const start = performance.now();
  const samples = window.captured.blocks.reduce((sum, each) => sum + denoiser.push(each).length, 0);
  denoiser.finish();
  return ((performance.now() - start) * 480) / samples;
};
