// The connection to the server.

import { Problem } from "./problem.js";

const TIMEOUT = 10000; // milliseconds
const MAX_UNSENT = 10; // seconds of audio; beyond that the connection is as good as lost
const LOST = ["The connection was lost", "Check your network and that the server is running, then start a new call."];

function address() {
  const url = new URL("browser", location.href);
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) url.searchParams.set("token", token);
  return url;
}

/** Throws if the server would refuse a call. A script cannot see why an upgrade failed, so this asks by GET. */
export async function checkAdmission() {
  let response, reason;
  try {
    response = await fetch(address(), { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT) });
    reason = (await response.text()).trim().slice(0, 300);
  } catch {
    throw new Problem("The server cannot be reached", "Check your network and that the server is running.");
  }
  if (response.ok) return;
  const title = [401, 403].includes(response.status) ? "This link was not accepted" : "The server cannot take the call";
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain"); // not a proxy's error page
  const sentence = plain && reason && reason[0].toUpperCase() + reason.slice(1);
  throw new Problem(title, sentence || `It answered with HTTP ${response.status}.`);
}

export class Connection {
  #socket;
  #maxUnsent;
  #timer;
  #on;

  /** `on` has audio(buffer), message(object) and closed(problem), whose problem is null for a plain goodbye. */
  constructor(rate, on) {
    const url = address();
    url.protocol = url.protocol.replace("http", "ws");
    this.#on = on;
    this.#maxUnsent = MAX_UNSENT * rate * 2;
    this.#socket = new WebSocket(url);
    this.#socket.binaryType = "arraybuffer";
    this.#timer = setTimeout(() => this.#socket.close(), TIMEOUT);
    this.#socket.onclose = () => this.#refused();
    this.#socket.onmessage = ({ data }) => (typeof data === "string" ? on.message(JSON.parse(data)) : on.audio(data));
    this.#socket.onopen = () => {
      clearTimeout(this.#timer);
      this.#socket.onclose = (event) => this.#ended(event);
      this.send({ type: "hello", rate });
    };
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  sendAudio(buffer) {
    if (this.#socket.bufferedAmount > this.#maxUnsent) this.#on.closed(new Problem(...LOST));
    else if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(buffer);
  }

  close() {
    clearTimeout(this.#timer);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close(1000);
  }

  async #refused() {
    const blocked = new Problem("The call could not be connected", "The server is up, but its WebSocket did not open. Check that any proxy passes WebSockets, and that this address is the server's public URL.");
    this.#on.closed(await checkAdmission().then(() => blocked, (problem) => problem));
  }

  #ended({ code, reason }) {
    if (code === 1000) this.#on.closed(null);
    else if (code === 4000) this.#on.closed(new Problem("The call was refused", reason));
    else if (code === 1006) this.#on.closed(new Problem(...LOST));
    else this.#on.closed(new Problem("The server ended the call", reason || `It closed the connection with code ${code}.`));
  }
}
