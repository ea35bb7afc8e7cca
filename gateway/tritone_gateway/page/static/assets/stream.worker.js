// Owns one stream's WebSocket, so that audio keeps flowing while the page is busy.

import { Denoiser, loadRnnoise } from "./denoiser.js";
import { Framer } from "./framer.js";
import { RATE } from "./recording.js";

const MAX_UNSENT_BYTES = 5 * 60 * RATE * 2; // five minutes of speech
const FILE_SLICE_BYTES = 1 << 20;
const FILE_POLL_MS = 20;
const LAST_BATCH_MS = 500; // a dead audio thread never sends its last batch

let socket;
let early = []; // what waits for the server to accept the stream, and null once it has
let hasFailed = false;
let sentSamples = 0;
let source;
const framer = new Framer(sendFrame);

const commands = { open, sendFile, listen, end };
let previous = Promise.resolve();

onmessage = ({ data: { command, ...details } }) => {
  previous = previous
    .then(() => commands[command](details))
    .catch((error) => fail(error.message, false));
};

function fail(message, retryable = true) {
  hasFailed = true;
  socket?.close();
  postMessage({ type: "error", message, retryable });
}

function open({ url, protocols, options }) {
  socket = new WebSocket(url, protocols);
  socket.onclose = () => {
    hasFailed = true;
    postMessage({ type: "refused" });
  };
  socket.onopen = () => {
    socket.onclose = () => fail("the connection to the server was lost");
    socket.send(JSON.stringify({ type: "start", ...options }));
  };
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "ready") {
      for (const frame of early) socket.send(frame);
      early = null;
    }
    // A microphone's samples are a clock that shares its zero with the server's times.
    if (event.reason === "endpoint") event.latency = sentSamples / RATE - event.end;
    postMessage(event);
  };
}

function send(frame) {
  if (hasFailed) return;
  if (early) early.push(frame);
  else socket.send(frame);
}

/** Reads no further ahead than the server takes, so a file's size does not matter. */
async function sendFile({ file }) {
  for (let offset = 0; offset < file.size && !hasFailed; offset += FILE_SLICE_BYTES) {
    while (early || socket.bufferedAmount > FILE_SLICE_BYTES) await sleep(FILE_POLL_MS);
    send(await file.slice(offset, offset + FILE_SLICE_BYTES).arrayBuffer());
  }
}

/** Takes over from the previous source, which may have had another rate. */
async function listen({ inlet, rate, denoise }) {
  await drainSource();
  framer.open(rate, denoise ? await openDenoiser() : undefined);
  const { promise: ended, resolve } = Promise.withResolvers();
  source = { inlet, ended, batches: 0 };
  inlet.onmessage = ({ data: samples }) => {
    source.batches++;
    if (samples) framer.push(samples);
    else resolve();
  };
}

async function openDenoiser() {
  try {
    return new Denoiser(await loadRnnoise());
  } catch {
    postMessage({ type: "notDenoised" });
  }
}

async function end() {
  await drainSource();
  framer.flush();
  send(JSON.stringify({ type: "end" }));
  postMessage({ type: "drained" });
}

/** Waits for as long as batches keep coming, since a slow machine may be behind. */
async function drainSource() {
  if (!source) return;
  for (let seen; seen !== source.batches; ) {
    seen = source.batches;
    await Promise.race([source.ended, sleep(LAST_BATCH_MS)]);
  }
  source.inlet.onmessage = null;
  source.inlet.close();
  source = undefined;
  framer.close();
}

function sendFrame(pcm, original) {
  send(pcm);
  sentSamples += pcm.length;
  postMessage({ type: "audio", pcm, original });
  const unsent = early ? 2 * sentSamples : socket.bufferedAmount;
  if (unsent > MAX_UNSENT_BYTES && !hasFailed) fail("the connection is too slow for live audio");
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
