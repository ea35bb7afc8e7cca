// Connects the page's parts to each other and to its controls.

import { byId, setText } from "./dom.js";
import { Recorder } from "./recorder.js";
import { Server } from "./server.js";
import { Settings } from "./settings.js";
import { Shelf } from "./shelf.js";
import { sentence } from "./text.js";

const CHECK_MS = 3000;
const TYPING_MS = 500;
const SERVER_STATES = {
  connecting: "Connecting",
  starting: "Not ready",
  locked: "Needs an API key",
  unreachable: "Unreachable",
};

const settings = new Settings();
const server = new Server(showServer);
const shelf = new Shelf(server, settings);
const recorder = new Recorder(server, settings, shelf);

function showServer() {
  const { state, problem } = server;
  const isOutage = problem && state !== "locked"; // that is told beside the key
  const message = isOutage && `${problem}. What is on this page is kept`;
  setText(byId("server-problem"), sentence(message));
  for (const part of [settings, shelf, recorder]) part.showServer(server);
  showLight();
}

function showLight() {
  const models = server.offer?.models ?? [];
  const trouble = SERVER_STATES[server.state] ?? (shelf.isCutOff ? "Reconnecting" : undefined);
  setText(byId("server"), trouble ?? (models.length === 1 ? models[0].name : "Ready"));
  byId("server").dataset.ready = !trouble;
}

async function checkAndResume() {
  if ((await server.check()) === "ready") for (const card of shelf.interrupted) card.resume();
}

function transcribeFiles(files) {
  recorder.showProblem(null);
  const [first] = [...files].map((file) =>
    shelf.add({ title: file.name, name: file.name.replace(/(.)\.[^.]*$/, "$1"), file }),
  );
  first?.element.focus();
}

shelf.onChange = showLight;
server.check();
setInterval(() => (document.hidden && !shelf.interrupted.length) || checkAndResume(), CHECK_MS);

byId("open").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  transcribeFiles(target.files);
  target.value = "";
};

let typing;
byId("key-field").oninput = () => {
  server.key = settings.key;
  clearTimeout(typing);
  typing = setTimeout(checkAndResume, TYPING_MS);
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
  if (shelf.holdsWork) event.preventDefault();
};
