// Files take turns, so that a folder's worth does not fill the server.

let previous = Promise.resolve();

export function inTurn(step) {
  previous = previous.then(step).catch(reportError);
}
