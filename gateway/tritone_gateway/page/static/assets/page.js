// Connects the page's parts to each other and to its controls.

import { byId, setText } from "./dom.js";
import { Queue } from "./queue.js";
import { Recorder } from "./recorder.js";
import { Server, UNREACHABLE } from "./server.js";
import { Settings } from "./settings.js";
import { Shelf } from "./shelf.js";
import { sentence } from "./text.js";

const TYPING_MS = 500;
const SERVER_STATES = {
  starting: "Not ready",
  locked: "Needs an API key",
  unreachable: "Unreachable",
};
const SERVER_PROBLEMS = {
  starting: "The server is not ready to transcribe.",
  unreachable: `${sentence(UNREACHABLE)} What is on this page is kept.`,
};

const settings = new Settings();
const server = new Server(showServer);
const shelf = new Shelf(server);
const queue = new Queue(server, settings, shelf);
const recorder = new Recorder(server, settings, shelf, queue);
let problem;

function showServer() {
  const { state, offer } = server;
  const models = offer?.models ?? [];
  const ready = models.length === 1 ? models[0].name : "Ready";
  setText(byId("server"), SERVER_STATES[state] ?? ready);
  setText(byId("server-problem"), SERVER_PROBLEMS[state] ?? "");
  byId("server").dataset.ready = state === "ready";
  settings.showServer(server);
  if (state === "ready" && problem?.isOutage) showProblem(null);
}

function showProblem(error) {
  problem = error;
  byId("problem").textContent = error ? sentence(error.message) : "";
}

function transcribeFiles(files) {
  showProblem(null);
  queue.addFiles(files);
}

recorder.onProblem = showProblem;
byId("record").onclick = () => {
  showProblem(null);
  recorder.toggle();
};
byId("open").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  transcribeFiles(target.files);
  target.value = "";
};

let typing;
byId("key-field").oninput = () => {
  server.key = settings.key;
  clearTimeout(typing);
  typing = setTimeout(() => server.check(), TYPING_MS);
};
byId("settings").onchange = ({ target: { name } }) => {
  if (name === "device" || name === "noise") recorder.reopen();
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
  if (recorder.isActive || shelf.holdsWork) event.preventDefault();
};
