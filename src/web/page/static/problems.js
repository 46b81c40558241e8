// Tells the operator that an action has failed, and why.

import { ConnectionError } from "./api.js";
import { byId, setText } from "./dom.js";

/** The elements that blame the connection now, each with the words for what failed. */
const blamingConnection = new Map();

/** Shows a message. By default it goes above the question box, where it is seen in every view. */
export function showProblem(text, node = byId("problem")) {
  blamingConnection.delete(node);
  setText(node, text);
}

/** Shows what failed, such as "Not sent", and the cause. */
export function showFailure(failure, error, node = byId("problem")) {
  showProblem(`${failure}: ${error.message.replace(/\.$/, "")}.`, node);
  if (error instanceof ConnectionError) blamingConnection.set(node, failure);
}

/** Runs an action, shows its error if it fails, and returns whether it worked. */
export async function attempt(failure, action) {
  showProblem("");
  try {
    await action();
    return true;
  } catch (error) {
    showFailure(failure, error);
    return false;
  }
}

/** Call this when the node has answered. We reword the messages rather than remove them, as the actions are not done. */
export function showReconnected() {
  blamingConnection.forEach((failure, node) => showProblem(`${failure}. The connection is back, so try again.`, node));
}

byId("hide-problem").onclick = () => showProblem("");
