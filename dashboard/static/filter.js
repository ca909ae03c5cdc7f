import { ON_STDERR, RESET } from "./palette.js";

// A control sequence, a string (title, clipboard, link, image), another escape, or a control character.
const CONTROL = /\x1b\[([0-?]*)([ -/]*[@-~])|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0a-\x1f\x7f-\x9f]/g;
const UNFINISHED = /\x1b(?:\[[0-?]{0,64}[ -/]{0,4}|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,4})$/;
const WITHIN_LINE = new Set("CDGKPX@");
const WITHIN_SCREEN = new Set("ABEFHJLMdf");
const LONGEST_REPEATED_LINE = 2000;

/** @typedef {{decoder: TextDecoder, held: string, styles: string[], tint: string}} Stream */
/** @typedef {{rows: number, makeRoom: (needed: boolean) => void}} Canvas the terminal, as a filter sees it */

/**
 * Filters one job's output on its way to a terminal that other jobs share. It keeps
 * colour and movement within the job's own lines, and drops everything else, so output
 * can neither reach the browser nor wipe the record of what ran before it.
 */
export class Filter {
  /** @type {Record<"stdout" | "stderr", Stream>} */
  #streams = {
    stdout: { decoder: new TextDecoder(), held: "", styles: [], tint: "" },
    stderr: { decoder: new TextDecoder(), held: "", styles: [], tint: ON_STDERR },
  };
  #tty;
  #canvas;
  /** How many lines the cursor is below the job's heading. */
  #depth = 0;
  /** The last line, while it has no newline. */
  #line = "";
  /** Whether the job has been given the whole screen. */
  fullScreen = false;

  /**
   * @param {boolean} tty whether the job has a terminal, and so may draw a screen
   * @param {Canvas} canvas
   */
  constructor(tty, canvas) {
    this.#tty = tty;
    this.#canvas = canvas;
  }

  /**
   * @param {"stdout" | "stderr"} name
   * @param {Uint8Array} bytes
   * @returns {string} what to write to the terminal
   */
  write(name, bytes) {
    const stream = this.#streams[name];
    const style = stream.styles.join("") + stream.tint;
    const text = stream.held + stream.decoder.decode(bytes, { stream: true });
    stream.held = UNFINISHED.exec(text)?.[0] ?? "";
    let kept = text
      .slice(0, text.length - stream.held.length)
      .replace(CONTROL, (control, parameters, final) => this.#control(stream, control, parameters, final));
    if (!kept) return "";
    if (stream.tint) {
      // Erasing a fresh line paints all of it, but a newline would paint the next one too.
      const paint = `${stream.tint}\x1b[K`;
      kept = (this.#line ? "" : paint) + kept.replace(/\n(?!$)/g, `\n${paint}`).replaceAll("\n", "\x1b[49m\n");
    }
    const newline = kept.lastIndexOf("\n");
    const line = (newline < 0 ? this.#line + style : "") + kept.slice(newline + 1);
    this.#line = line.length > LONGEST_REPEATED_LINE ? "…" : line;
    return style + kept + RESET;
  }

  /** Returns what puts the cursor on a fresh line below the job's output. */
  leave() {
    const unfinished = this.#line.replace(/\x1b\[[\d;:]*[mK]/g, "") !== "";
    const down = this.fullScreen ? `\x1b[${this.#canvas.rows}H\n` : unfinished ? "\n" : "\r";
    if (this.fullScreen || !unfinished) this.#line = "";
    this.fullScreen = false;
    this.#depth = 0;
    return `${RESET}${down}\x1b[K`;
  }

  /** Returns the line that leave cut short, so that it can be finished in one piece. */
  resume() {
    return this.#line + RESET;
  }

  /**
   * @param {Stream} stream
   * @param {string} control
   * @param {string} parameters of a control sequence
   * @param {string | undefined} final the rest of a control sequence
   */
  #control(stream, control, parameters, final) {
    if (control === "\n") this.#depth++;
    if (control === "\n" || control === "\r" || control === "\b") return control;
    if (!final || !/^[\d;:]{0,64}$/.test(parameters)) return "";
    if (final === "m") {
      stream.styles = /^0*(;|$)/.test(parameters) ? [control] : [...stream.styles.slice(-7), control];
      return control + stream.tint;
    }
    if (WITHIN_LINE.has(final)) return control;
    const count = parseInt(parameters) || 0;
    // "3J" erases the scrollback.
    if (!WITHIN_SCREEN.has(final) || (final === "J" && count > 2)) return "";
    if (this.fullScreen || (final === "J" && count === 0)) return control;
    if (final === "A" || final === "F") {
      const up = Math.min(count || 1, this.#depth);
      this.#depth -= up;
      return up ? `\x1b[${up}${final}` : "";
    }
    if (final === "B" || final === "E") {
      const down = Math.min(count || 1, this.#canvas.rows);
      this.#depth += down;
      return "\n".repeat(down);
    }
    if (!this.#tty) return "";
    this.#canvas.makeRoom(true);
    // What is on the screen moves into the scrollback, where no sequence can reach it.
    this.fullScreen = true;
    return `${"\n".repeat(this.#canvas.rows)}\x1b[H${control}`;
  }
}
