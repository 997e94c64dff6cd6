// A terminal in a task. terminal_socket.go is the other end, and describes the messages.
import { FitAddon } from "./xterm/addon-fit.js";
import { Terminal } from "./xterm/xterm.js";

/** @param {HTMLElement} screen */
function setUp(screen) {
  const start = /** @type {HTMLButtonElement} */ (document.getElementById("terminal-start"));
  const status = /** @type {HTMLElement} */ (document.getElementById("terminal-status"));
  const command = /** @type {HTMLInputElement | null} */ (document.getElementById("terminal-command"));
  const { fontFamily, backgroundColor, color } = getComputedStyle(screen);
  const terminal = new Terminal({ fontFamily, fontSize: 13, scrollback: 10_000, theme: { background: backgroundColor, foreground: color } });
  const fit = new FitAddon();
  /** @type {WebSocket | null} */
  let socket = null;

  /** @param {string | Uint8Array} message */
  const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(message);
  const sendSize = () => send(JSON.stringify({ height: terminal.rows, width: terminal.cols }));

  /**
   * @param {string} text
   * @param {string} tone
   */
  const say = (text, tone) => Object.assign(status, { textContent: text, className: tone });

  function connect() {
    if (socket) return;
    const url = new URL(screen.dataset.socket ?? "", document.baseURI);
    url.protocol = url.protocol.replace("http", "ws");
    if (command) url.searchParams.set("command", command.value.trim() || command.placeholder);
    let end = { Message: "The connection was lost.", Failed: true };
    start.disabled = true;
    terminal.reset();
    terminal.focus();
    say("Connecting…", "wait");
    socket = new WebSocket(url);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      sendSize();
      say("Connected. Shift+Tab leaves the terminal.", "good");
    };
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") end = JSON.parse(data);
      else terminal.write(new Uint8Array(data));
    };
    socket.onclose = () => {
      socket = null;
      start.disabled = false;
      say(end.Message, end.Failed ? "bad" : "done");
    };
  }

  terminal.loadAddon(fit);
  terminal.open(screen);
  terminal.onData((text) => send(new TextEncoder().encode(text)));
  terminal.onBinary((bytes) => send(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))));
  terminal.onResize(sendSize);
  // Tab belongs to the shell while there is one, so a keyboard needs another way out.
  terminal.attachCustomKeyEventHandler((event) => event.key !== "Tab" || (socket !== null && !event.shiftKey));
  new ResizeObserver(() => fit.fit()).observe(screen);

  start.addEventListener("click", connect);
  command?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or the terminal, which is about to get the focus, would get the key too
    connect();
  });
}

const screen = document.getElementById("terminal");
if (screen) setUp(screen);
