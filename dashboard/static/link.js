// The token leaves the address bar at once. It is kept in localStorage because that
// belongs to one port, while a cookie goes to every server on the same address.
const address = new URL(location.href);
const token = address.searchParams.get("token") ?? localStorage.getItem("token") ?? "";
localStorage.setItem("token", token);
address.searchParams.delete("token");
history.replaceState(null, "", address);

const NORMAL_CLOSURE = 1000;
const GOING_AWAY = 1001;

/** @typedef {"live" | "reconnecting" | "ended"} LinkState */

/**
 * A WebSocket that reconnects until the server says that there is no more to come.
 * @template Message
 */
export class Link {
  /** @type {WebSocket | undefined} */
  #socket;
  #retry = 0;
  #failures = 0;
  #closed = new AbortController();
  #path;
  #onMessage;
  #onState;

  /**
   * @param {() => string} path asked at each attempt, so that it can name where to resume
   * @param {(message: Message) => void} onMessage
   * @param {(state: LinkState) => void} onState
   */
  constructor(path, onMessage, onState) {
    this.#path = path;
    this.#onMessage = onMessage;
    this.#onState = onState;
    this.#open();
  }

  /**
   * @param {object} message
   * @returns {boolean} whether there was a connection to send it on
   */
  send(message) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(message));
    return true;
  }

  close() {
    this.#closed.abort();
    clearTimeout(this.#retry);
    this.#socket?.close();
  }

  #open() {
    const { signal } = this.#closed;
    const socket = new WebSocket(location.origin.replace("http", "ws") + this.#path(), ["sshmcp", `bearer.${token}`]);
    socket.addEventListener("open", () => {
      this.#failures = 0;
      this.#onState("live");
    }, { signal });
    socket.addEventListener("message", (event) => this.#onMessage(JSON.parse(event.data)), { signal });
    socket.addEventListener("close", (event) => this.#recover(event.code), { signal });
    this.#socket = socket;
  }

  /** @param {number} code */
  async #recover(code) {
    if (code === NORMAL_CLOSURE || code === GOING_AWAY) return this.#onState("ended");
    this.#onState("reconnecting");
    // A WebSocket hides why it was refused. A 401 means that another process has the port now.
    const reply = await fetch("/api/status", {
      headers: { Authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(3000),
    }).catch(() => undefined);
    if (this.#closed.signal.aborted) return;
    if (reply?.status === 401) return this.#onState("ended");
    this.#retry = setTimeout(() => this.#open(), Math.min(250 * 2 ** this.#failures++, 5000));
  }
}
