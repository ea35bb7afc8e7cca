// Connects the page's controls to the microphone, to files and to the server.

import { Meter } from "./meter.js";
import { Microphone } from "./microphone.js";
import { Recording } from "./recording.js";
import { Stream, checkServer } from "./server.js";
import { Settings } from "./settings.js";
import { clock } from "./text.js";
import { Transcript } from "./transcript.js";

const MAX_RECORDING_HOURS = 4; // its audio is kept for playback, at 115 MB an hour
const FILE_OPTIONS = { encoding: "auto", recording: true };
const CHECK_SERVER_MS = 5000;
const FOLLOW_PX = 60; // a reader this near the end is following it
const SERVER_STATES = {
  ready: "Ready",
  starting: "Not ready",
  locked: "Needs an API key",
  unreachable: "Unreachable",
};

const byId = (id) => document.getElementById(id);
const settings = new Settings(byId("settings"));
const meter = new Meter(byId("meter"));

let live; // the recording in progress
let recordings = 0;
let earlierFiles = Promise.resolve();

function record() {
  const recording = new Recording();
  let transcript, stream, finished;
  let stopping = false;

  // Only a working microphone takes a stream on the server and a place on the page.
  function openSource(rate) {
    if (!stream) {
      recordings++;
      transcript = addTranscript(`Recording ${recordings}`, `recording-${recordings}`);
      transcript.status = "Listening";
      stream = new Stream(settings.key, settings.recognition, onEvent);
      finished = follow(stream, transcript);
      finished.then(stop);
      showRecorder("recording");
      settings.listDevices();
    }
    return stream.openSource(rate);
  }

  function onEvent(event) {
    if (event.type === "audio") {
      recording.add(event.pcm);
      meter.add(event.pcm);
      byId("clock").textContent = clock(recording.seconds);
      if (recording.seconds >= MAX_RECORDING_HOURS * 3600) {
        stopBecause(new Error(`a recording may last ${MAX_RECORDING_HOURS} hours`));
      }
    } else {
      if (event.latency > 0) byId("latency").textContent = `${event.latency.toFixed(2)} s`;
      keepingEndInView(() => transcript.show(event));
    }
  }

  function stopBecause(error) {
    byId("problem").textContent = sentence(error);
    stop();
  }

  async function stop() {
    if (stopping) return;
    stopping = true;
    showRecorder("waiting");
    await microphone.close();
    stream?.end();
    await finished;
    if (recording.seconds) transcript.setAudio(recording.toWav());
    live = undefined;
    showRecorder("idle");
    meter.clear();
  }

  const microphone = new Microphone(() => settings.microphone, openSource, stopBecause);
  live = { microphone, stop };
  byId("problem").textContent = "";
  byId("clock").textContent = clock(0);
  byId("latency").textContent = "–";
  showRecorder("waiting");
  microphone.open();
}

/** Files take turns, so that a folder's worth does not fill the server. */
function transcribeFiles(files) {
  byId("problem").textContent = "";
  for (const file of files) {
    const transcript = addTranscript(file.name, file.name.replace(/(.)\.[^.]*$/, "$1"));
    transcript.status = "Waiting";
    earlierFiles = earlierFiles.then(() => transcribeFile(file, transcript));
  }
}

async function transcribeFile(file, transcript) {
  if (transcript.removed) return;
  if (!file.size) return transcript.fail("The file is empty.");
  transcript.status = "Transcribing";
  transcript.setAudio(file);
  transcript.showProgress();
  const options = { ...settings.recognition, ...FILE_OPTIONS };
  const stream = new Stream(settings.key, options, (event) => transcript.show(event));
  stream.sendFile(file);
  stream.end();
  await follow(stream, transcript);
}

/** Waits for a stream, and shows how it ended. */
async function follow(stream, transcript) {
  transcript.onRemove = () => stream.cancel();
  try {
    const seconds = await stream.finished;
    if (seconds !== null) transcript.finish(seconds);
  } catch (error) {
    keepingEndInView(() => transcript.fail(sentence(error)));
    showServer();
  }
}

function addTranscript(title, name) {
  const transcript = new Transcript(title, name);
  byId("transcripts").append(transcript.element);
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  return transcript;
}

function keepingEndInView(change) {
  const scroller = byId("scroller");
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_PX;
  change();
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function sentence({ message }) {
  return message.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

function showRecorder(state) {
  const recording = state === "recording";
  const button = byId("record");
  byId("dock").classList.toggle("recording", recording);
  // Unlike `disabled`, this leaves the keyboard's focus on the button.
  button.setAttribute("aria-disabled", state === "waiting");
  button.querySelector("span").textContent = recording ? "Stop" : "Record";
  button.querySelector("use").setAttribute("href", recording ? "#icon-stop" : "#icon-microphone");
}

function showSettings(shown) {
  byId("settings").classList.toggle("shown", shown);
  byId("show-settings").setAttribute("aria-expanded", shown);
}

async function showServer() {
  const { key } = settings;
  const { state, model } = await checkServer(key);
  if (key !== settings.key) return;
  const text = (state === "ready" && model) || SERVER_STATES[state];
  if (byId("server").textContent !== text) byId("server").textContent = text;
  byId("server").dataset.ready = state === "ready";
  if (state === "locked" && byId("key-field").hidden) {
    byId("key-field").hidden = false;
    showSettings(true);
  }
}

byId("record").onclick = ({ currentTarget }) => {
  if (currentTarget.getAttribute("aria-disabled") === "true") return;
  if (live) live.stop();
  else record();
};
byId("open").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  transcribeFiles(target.files);
  target.value = "";
};
byId("show-settings").onclick = () => showSettings(!byId("settings").classList.contains("shown"));
byId("settings").onchange = ({ target: { name } }) => {
  if (name === "key") showServer();
  if (name === "device" || name === "suppressNoise") live?.microphone.open();
};

document.ondragenter = document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").hidden = false;
};
document.ondragleave = ({ relatedTarget }) => {
  if (!relatedTarget) byId("drop").hidden = true;
};
document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").hidden = true;
  transcribeFiles(event.dataTransfer.files);
};

window.onbeforeunload = (event) => {
  if (live) event.preventDefault();
};

showServer();
setInterval(() => document.hidden || showServer(), CHECK_SERVER_MS);
