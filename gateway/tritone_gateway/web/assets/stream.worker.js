// Owns one stream's WebSocket, so that audio keeps flowing while the page is busy.

import { RATE } from "./recording.js";
import { Resampler } from "./resampler.js";

const FRAME_SAMPLES = RATE / 20;
const MAX_UNSENT_BYTES = 5 * 60 * RATE * 2; // five minutes of speech
const FILE_SLICE_BYTES = 1 << 20;
const FILE_POLL_MS = 20;
const LAST_BATCH_MS = 500; // a dead audio thread never sends its last batch

let socket;
let ready; // resolves once the server has accepted the stream
const unframed = [];
let sentSamples = 0;
let sourceEnded;

const commands = { open, sendFile, listen, end };
let previous = Promise.resolve();

onmessage = ({ data: { command, ...details } }) => {
  previous = previous
    .then(() => ready)
    .then(() => commands[command](details))
    .catch((error) => fail(error.message));
};

function fail(message) {
  postMessage({ type: "error", message });
}

function open({ url, protocols, options }) {
  socket = new WebSocket(url, protocols);
  socket.onclose = () => postMessage({ type: "refused" });
  socket.onopen = () => {
    socket.onclose = () => fail("the connection to the server was lost");
    socket.send(JSON.stringify({ type: "start", ...options }));
  };
  ready = new Promise((resolve) => {
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "ready") resolve();
      // A microphone's samples are a clock that shares its zero with the server's times.
      if (event.reason === "endpoint") event.latency = sentSamples / RATE - event.end;
      postMessage(event);
    };
  });
}

/** Reads no further ahead than the server takes, so a file's size does not matter. */
async function sendFile({ file }) {
  for (let offset = 0; offset < file.size; offset += FILE_SLICE_BYTES) {
    while (socket.bufferedAmount > FILE_SLICE_BYTES) await sleep(FILE_POLL_MS);
    socket.send(await file.slice(offset, offset + FILE_SLICE_BYTES).arrayBuffer());
  }
}

/** Takes over from the previous source, which may have had another rate. */
async function listen({ inlet, rate }) {
  await drainSource();
  const resampler = new Resampler(rate, RATE);
  sourceEnded = new Promise((resolve) => {
    inlet.onmessage = ({ data: samples }) => {
      unframed.push(...(samples ? resampler.push(samples) : resampler.finish()));
      while (unframed.length >= FRAME_SAMPLES) sendFrame();
      if (!samples) resolve();
    };
  });
}

async function end() {
  await drainSource();
  if (unframed.length) sendFrame();
  socket.send(JSON.stringify({ type: "end" }));
}

function drainSource() {
  return Promise.race([sourceEnded, sleep(LAST_BATCH_MS)]);
}

function sendFrame() {
  const toInteger = (sample) => Math.round(32767 * Math.max(-1, Math.min(1, sample)));
  const pcm = Int16Array.from(unframed.splice(0, FRAME_SAMPLES), toInteger);
  socket.send(pcm);
  sentSamples += pcm.length;
  postMessage({ type: "audio", pcm }, [pcm.buffer]);
  if (socket.bufferedAmount > MAX_UNSENT_BYTES) fail("the connection is too slow for live audio");
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
