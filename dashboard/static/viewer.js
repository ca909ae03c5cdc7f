import { entryPath } from "./format.js";
import { Link } from "./link.js";
import { Transcript } from "./transcript.js";

/** @import { Output } from "./protocol.js" */

/** Past this many characters waiting for the terminal, the viewer stops listening. */
const BACKLOG = 1_000_000;

/** Plays one entry's history and live output on the screen. */
export class Viewer {
  #key;
  #screen;
  #transcript;
  /** @type {Link<Output> | undefined} */
  #link;
  /** @type {number | undefined} where the server is to resume */
  #next;
  #backlog = 0;
  #timer = 0;
  #closed = false;
  /** Whether the server has said that the entry is gone. */
  ended = false;

  /**
   * @param {string} key "session/NAME" or "host/NAME"
   * @param {import("./screen.js").Screen} screen
   */
  constructor(key, screen) {
    this.#key = key;
    this.#screen = screen;
    this.#transcript = new Transcript(screen);
    screen.clear();
    this.#listen();
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#link?.close();
  }

  #listen() {
    this.#link = new Link(
      () => `/ws/${entryPath(this.#key)}${this.#next === undefined ? "" : `?from=${this.#next}`}`,
      (output) => {
        this.#next = output.next;
        this.#transcript.add(output, performance.now());
        this.#paint();
      },
      (state) => (this.ended = state === "ended"),
    );
  }

  async #paint() {
    const text = this.#transcript.take(performance.now());
    clearTimeout(this.#timer);
    if (this.#transcript.waiting) this.#timer = setTimeout(() => this.#paint(), 100);
    if (!text) return;

    // A WebSocket cannot be paused, so a slow or hidden tab hangs up and resumes later.
    this.#backlog += text.length;
    if (this.#backlog > BACKLOG) {
      this.#link?.close();
      this.#link = undefined;
    }
    await this.#screen.write(text);
    this.#backlog -= text.length;
    if (this.#backlog > 0 || this.#closed) return;
    this.#screen.makeRoom(this.#transcript.fullScreen);
    if (!this.#link) this.#listen();
  }
}
