// Holds one file or recording and sends it, so that audio keeps flowing while the page is busy.

import { Connection } from "./connection.js";
import { Denoiser, loadRnnoise } from "./denoiser.js";
import { Framer } from "./framer.js";
import { Recording } from "./recording.js";

const FILE_SLICE_BYTES = 1 << 20;
const LAST_BATCH_MS = 500; // a dead audio thread never sends its last batch
const RNNOISE_MS = 10_000;

let audio = new Recording();
let connection;
let source;
let framing = Promise.resolve(); // batches wait here while RNNoise loads
const framer = new Framer(keepFrame);

const commands = { load, connect, disconnect, listen, denoise, end };
onmessage = ({ data: { command, ...details } }) => commands[command](details);
postMessage({ type: "loaded" });

function load({ file }) {
  const read = async (offset) => {
    const bytes = await file.slice(offset, offset + FILE_SLICE_BYTES).arrayBuffer();
    if (!bytes.byteLength) throw new Error("the file has shrunk");
    return bytes;
  };
  audio = { size: file.size, read, isComplete: true };
}

function connect({ id, ...request }) {
  connection = new Connection(audio, request, (event) => {
    // A microphone's samples are a clock that shares its zero with the server's times.
    if (source && event.reason === "endpoint") event.latency = audio.seconds - event.end;
    postMessage({ ...event, connection: id });
  });
}

function disconnect() {
  connection?.close();
}

function listen({ inlet, rate }) {
  const { promise: ended, resolve } = Promise.withResolvers();
  source = { inlet, rate, ended, batches: 0 };
  framer.open(rate);
  inlet.onmessage = ({ data: samples }) => {
    source.batches++;
    if (samples) inTurn(() => framer.push(samples));
    else resolve();
  };
}

function denoise({ isWanted }) {
  inTurn(async () => {
    const denoiser = isWanted ? await openDenoiser() : undefined;
    framer.close();
    framer.open(source.rate, denoiser);
  });
}

async function openDenoiser() {
  const wasm = await Promise.race([loadRnnoise(), sleep(RNNOISE_MS)]).catch(() => null);
  if (wasm) return new Denoiser(wasm);
  postMessage({ type: "notDenoised" });
}

/** Waits for as long as batches keep coming, since a slow machine may be behind. */
async function end() {
  for (let seen; seen !== source.batches; ) {
    seen = source.batches;
    await Promise.race([source.ended, sleep(LAST_BATCH_MS)]);
  }
  source.inlet.onmessage = null;
  await inTurn(() => {
    framer.close();
    framer.flush();
  });
  postMessage({ type: "recorded", ...audio.toWavs() });
  audio.isComplete = true;
  connection?.wake();
}

function keepFrame(pcm, original) {
  audio.add(pcm, original);
  connection?.wake();
  postMessage({ type: "audio", pcm, seconds: audio.seconds });
}

function inTurn(step) {
  return (framing = framing.then(step).catch(reportError));
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
