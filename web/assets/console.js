// The live console: a WebSocket, and xterm.js or else a plain text area.

/** @typedef {{ write(bytes: Uint8Array): void, focus(): void }} Screen */
/** @typedef {(keys: string) => void} Typist */

/** The server takes no more in one message. */
const LARGEST_MESSAGE = 4096;
const PLAIN_CHARACTERS = 100_000;
/** @type {Record<string, string>} */
const TONES = { connecting: "current", connected: "on", in_use: "warning", disconnected: "warning" };
/** @type {Record<string, string>} */
const KEYS = {
  Enter: "\r",
  Backspace: "\x7f",
  Tab: "\t",
  Escape: "\x1b",
  Delete: "\x1b[3~",
  ArrowUp: "\x1b[A",
  ArrowDown: "\x1b[B",
  ArrowRight: "\x1b[C",
  ArrowLeft: "\x1b[D",
};

/** @param {string} selector */
function find(selector) {
  const element = document.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * @param {HTMLElement} parent
 * @param {string} url
 * @param {Typist} type
 * @returns {Promise<Screen>}
 */
async function xterm(parent, url, type) {
  /** @type {typeof import("@xterm/xterm")} */
  const { Terminal } = await import(url);
  const terminal = new Terminal({
    // A serial port has no size to agree on. This is the largest that UEFI commonly draws for.
    cols: 100,
    rows: 31,
    scrollback: 10_000,
    fontSize: 14,
    fontFamily: getComputedStyle(parent).getPropertyValue("--mono"),
    // A machine must not send its viewers to other sites.
    linkHandler: { activate() {} },
  });
  terminal.open(parent);
  terminal.onData(type);
  return terminal;
}

/**
 * @param {HTMLElement} parent
 * @param {Typist} type
 * @returns {Screen}
 */
function plainText(parent, type) {
  const area = document.createElement("textarea");
  Object.assign(area, { className: "plain-text", ariaLabel: "Console", spellcheck: false, autocapitalize: "off" });
  parent.append(area);
  area.addEventListener("keydown", (event) => {
    const isCopyOrPaste = event.key === "v" || (event.key === "c" && area.selectionStart !== area.selectionEnd);
    const isControl = event.ctrlKey && !event.altKey && /^[a-z]$/.test(event.key) && !isCopyOrPaste;
    const keys = isControl ? String.fromCharCode(event.key.charCodeAt(0) - 96) : KEYS[event.key];
    // Shift-Tab leaves the console.
    if (!keys || event.shiftKey) return;
    event.preventDefault();
    type(keys);
  });
  area.addEventListener("beforeinput", (event) => {
    event.preventDefault();
    type(event.data?.replace(/\r?\n/g, "\r") ?? "");
  });

  const decoder = new TextDecoder();
  let printed = "";
  const draw = () => {
    // Codes may be split between messages, so they are taken out of the whole.
    /* eslint-disable no-control-regex */
    const lines = printed
      .replace(/\x1b\[[0-9;]*[Hf]/g, "\n")
      .replace(/\x1b(\[[ -?]*[@-~]?|[\]PX^_][^\x00-\x1f]*|[ -/]?[0-~]?)|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]/g, "");
    /* eslint-enable no-control-regex */
    area.value = lines.split("\n").map(overstrike).join("\n");
    area.scrollTop = area.scrollHeight;
  };
  let frame = 0;
  return {
    write(bytes) {
      printed = (printed + decoder.decode(bytes, { stream: true })).slice(-PLAIN_CHARACTERS);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(draw);
    },
    focus: () => area.focus(),
  };
}

/** @param {string} line With carriage returns and backspaces. */
function overstrike(line) {
  const cells = [];
  let column = 0;
  for (const character of line) {
    if (character === "\r") column = 0;
    else if (character === "\b") column = Math.max(0, column - 1);
    else cells[column++] = character;
  }
  return cells.join("");
}

/** @param {{ state: string, message?: string }} status */
function show({ state, message = "" }) {
  Object.assign(find("#state"), { className: `badge ${TONES[state] ?? "cancelled"}`, textContent: state.replace("_", " ") });
  find("#why").hidden = !message;
  find("#why p").textContent = message;
  find("#take-over").hidden = state !== "in_use";
  find("#reconnect").hidden = state !== "closed" && state !== "disconnected";
  find("#break").toggleAttribute("disabled", state !== "connected");
}

/** @type {WebSocket | undefined} */
let socket;

/** @param {string | Uint8Array<ArrayBuffer>} message */
function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(message);
}

/** @type {Typist} */
function type(keys) {
  const bytes = new TextEncoder().encode(keys);
  for (let at = 0; at < bytes.length; at += LARGEST_MESSAGE) send(bytes.subarray(at, at + LARGEST_MESSAGE));
}

const element = find("#screen");
const { socket: path, csrf = "", xterm: url } = element.dataset;
const screen = url ? await xterm(element, url, type) : plainText(element, type);

function connect() {
  if (socket) Object.assign(socket, { onmessage: null, onclose: null }).close();
  show({ state: "connecting" });
  socket = new WebSocket(location.origin.replace("http", "ws") + path, ["lariat-console", csrf]);
  socket.binaryType = "arraybuffer";
  let last = { state: "", message: "" };
  socket.onmessage = ({ data }) => {
    if (typeof data === "string") show((last = JSON.parse(data)));
    else screen.write(new Uint8Array(data));
  };
  socket.onclose = () => {
    if (last.state === "closed") return;
    show({ state: "closed", message: "there is no connection to the server, or your session has ended" });
  };
  screen.focus();
}

/** @param {string} action */
function act(action) {
  send(JSON.stringify({ action }));
  screen.focus();
}

find("#reconnect").addEventListener("click", connect);
find("#take-over").addEventListener("click", () => act("take_over"));
find("#break").addEventListener("click", () => act("break"));
connect();
