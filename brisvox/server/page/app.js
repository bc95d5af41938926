// One call at a time, and the controls around it.

import { checkAdmission, Connection } from "./connection.js";
import { Problem } from "./problem.js";
import { Sound } from "./sound.js";
import { Transcript } from "./transcript.js";

const $ = (id) => document.getElementById(id);
const METER_RANGE = 54; // decibels

let call = null;

class Call {
  sound;
  connection;
  transcript;
  #modelUp = false;
  #hasMicrophone = false;

  async start(withMicrophone) {
    const steps = [
      () => (this.sound = new Sound()),
      checkAdmission,
      () => withMicrophone && this.#openMicrophone(),
      () => this.#startSound(),
      () => this.#connect(),
    ];
    try {
      for (const step of steps) if (call === this) await step(); // the call can be ended at any point
    } catch (error) {
      this.end(error instanceof Problem ? error : new Problem("The call could not start", String(error)));
    }
  }

  end(problem = null) {
    if (call !== this) return;
    call = null;
    this.connection?.close();
    this.sound?.close();
    showStatus("idle", this.transcript ? "Call ended" : "Ready");
    showControls(false);
    showProblem(problem);
    this.transcript?.finish();
    $("welcome").hidden = $("transcript").hasChildNodes();
  }

  async #openMicrophone() {
    showStatus("waiting", "Asking for the microphone");
    await this.sound.openMicrophone();
    this.#hasMicrophone = true;
  }

  #startSound() {
    showStatus("waiting", "Connecting");
    return this.sound.start({
      audio: (buffer) => this.connection?.sendAudio(buffer),
      mark: (name) => this.connection.send({ type: "mark", name }),
      level: showLevel,
      unplugged: () => this.end(new Problem("The microphone was disconnected", "Connect it and start a new call.", { canType: true })),
    });
  }

  #connect() {
    // A plain close is how the server hangs up. If no model was connected then, the lack of one was the cause.
    const noModel = new Problem("The agent could not take the call", "The server had no connection to its model. Its log says why.");
    this.connection = new Connection(this.sound.rate, {
      audio: (buffer) => this.sound.play(buffer),
      message: (message) => this.#receive(message),
      closed: (problem) => this.end(problem ?? (this.#modelUp ? null : noModel)),
    });
  }

  #receive(message) {
    switch (message.type) {
      case "mark":
        return this.sound.mark(message.name);
      case "clear":
        return this.sound.clear();
      case "ready":
        $("welcome").hidden = true;
        this.transcript = new Transcript($("transcript"));
        return showControls(true, this.#hasMicrophone);
      case "connected":
        this.#modelUp = true;
        $("model").textContent = [...new Set([message.provider, message.model])].filter(Boolean).join(" · ");
        return showStatus("live", "In call");
      case "reconnecting":
        this.#modelUp = false;
        return showStatus("waiting", "Reconnecting");
      default:
        return this.transcript.show(message);
    }
  }
}

function showStatus(phase, text) {
  document.body.dataset.phase = phase;
  $("status").textContent = text;
  $("call").textContent = phase === "idle" ? "Start call" : "End call";
}

function showControls(live, hasMicrophone = false) {
  const focused = document.activeElement;
  for (const id of ["show-keypad", "message", "send"]) $(id).disabled = !live;
  $("mute").disabled = !hasMicrophone;
  $("mute").setAttribute("aria-pressed", "false");
  showKeypad(false);
  showLevel("caller", 0);
  showLevel("agent", 0);
  if (live && !hasMicrophone) $("message").focus();
  else if (focused.disabled || $("keypad").contains(focused)) $("call").focus();
}

function showKeypad(shown) {
  $("keypad").hidden = !shown;
  $("show-keypad").setAttribute("aria-expanded", shown);
}

function showLevel(who, peak) {
  $(`${who}-level`).style.setProperty("--level", Math.max(0, 1 + (20 * Math.log10(peak)) / METER_RANGE));
}

function showProblem(problem) {
  $("notice").hidden = !problem;
  $("notice-title").textContent = problem?.message ?? "";
  $("notice-detail").textContent = problem?.detail ?? "";
  $("without-microphone").hidden = !problem?.canType;
}

function startCall(withMicrophone) {
  showProblem(null);
  showStatus("waiting", "Connecting");
  call = new Call();
  call.start(withMicrophone);
}

$("call").onclick = () => (call ? call.end() : startCall(true));
$("without-microphone").onclick = () => startCall(false);

$("mute").onclick = () => {
  const muted = $("mute").getAttribute("aria-pressed") === "false";
  $("mute").setAttribute("aria-pressed", muted);
  call.sound.mute(muted);
};

$("show-keypad").onclick = () => {
  showKeypad($("keypad").hidden);
  if (!$("keypad").hidden) $("keypad").firstElementChild.focus();
};

$("keypad").onclick = ({ target }) => {
  if (target.matches("button")) call.connection.send({ type: "digit", digit: target.textContent });
};

$("keypad").onkeydown = ({ key }) => {
  if (/^[0-9*#]$/.test(key)) call.connection.send({ type: "digit", digit: key });
  if (key === "Escape") {
    showKeypad(false);
    $("show-keypad").focus();
  }
};

$("compose").onsubmit = (event) => {
  event.preventDefault();
  const text = $("message").value.trim();
  if (text) call.connection.send({ type: "text", text });
  $("message").value = "";
};
