import { Filter } from "./filter.js";
import { duration, size, visible } from "./format.js";
import { BLUE, BOLD, GREEN, GREY, ON_HEADING, PLAIN, RED, RESET, YELLOW } from "./palette.js";

/** @import { Label, Output, Piece } from "./protocol.js" */
/** @typedef {{id: string, label: Label, filter: Filter, queue: Piece[], heard: number}} Block */

/** A job gives up the terminal when it has been silent for this many milliseconds... */
const SILENCE = 300;
/** ...or when another has waited for this many. */
const PATIENCE = 1500;

/**
 * Turns an entry's records into terminal text. Jobs that run side by side take turns,
 * and each turn starts with the job's name, so that no line is mixed or unattributed.
 */
export class Transcript {
  /** @type {Map<string, Block>} */
  #blocks = new Map();
  /** @type {Set<Block>} jobs with records to show, the most recently heard last */
  #waiting = new Set();
  #waitingSince = 0;
  /** @type {Block | undefined} the job whose output the cursor is in */
  #current;
  #text = "";
  #canvas;

  /** @param {import("./filter.js").Canvas} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
  }

  /** Whether the last text was part of a program's screen. */
  get fullScreen() {
    return this.#current?.filter.fullScreen ?? false;
  }

  /** Whether take has more to give later, even if nothing is added. */
  get waiting() {
    return this.#waiting.size > 0;
  }

  /**
   * @param {Output} output
   * @param {number} now in milliseconds
   */
  add(output, now) {
    if (output.skipped) {
      this.#showWaiting();
      this.#text += `${this.#leave()}${GREY}⋯ ${size(output.skipped)} not shown${RESET}\n`;
      // Half a character or escape sequence means nothing after a gap, and an end may lie in it.
      this.#blocks.clear();
    }
    if (!this.waiting) this.#waitingSince = now;
    for (const record of output.records) {
      const label = output.jobs[record.job];
      const block = this.#blocks.get(record.job) ??
        { id: record.job, label, filter: new Filter(label.kind === "terminal", this.#canvas), queue: [], heard: now };
      this.#blocks.set(block.id, block);
      block.queue.push(record);
      block.heard = now;
      this.#waiting.delete(block);
      if (block === this.#current) this.#show(block);
      else this.#waiting.add(block);
    }
  }

  /**
   * @param {number} now in milliseconds
   * @returns {string} the text that is due
   */
  take(now) {
    if (!this.#current || now - this.#current.heard >= SILENCE || now - this.#waitingSince >= PATIENCE) {
      this.#showWaiting();
    }
    const text = this.#text;
    this.#text = "";
    return text;
  }

  #showWaiting() {
    for (const block of this.#waiting) {
      if (this.#current) this.#text += `${this.#leave()}\n`;
      this.#current = block;
      if (block.queue[0].type !== "start") {
        this.#text += heading(block.label, block.label.title, "  (continued)") + block.filter.resume();
      }
      this.#show(block);
    }
    this.#waiting.clear();
  }

  /** @param {Block} block */
  #show(block) {
    for (const { type, data, ms } of block.queue.splice(0)) {
      const bytes = decodeBase64(data);
      if (type === "stdout" || type === "stderr") {
        const output = block.filter.write(type, bytes);
        this.#text += block.label.kind === "file" && block.label.title.startsWith("edit ") ? colourDiff(output) : output;
        continue;
      }
      const text = new TextDecoder().decode(bytes).trimEnd();
      if (type === "start") {
        this.#text += heading(block.label, text, "");
      } else {
        this.#text += this.#leave() + footing(text, ms ?? 0);
        this.#blocks.delete(block.id);
      }
    }
  }

  #leave() {
    const text = this.#current?.filter.leave() ?? "";
    this.#current = undefined;
    return text;
  }
}

/**
 * @param {Label} label
 * @param {string} title
 * @param {string} note
 */
function heading({ kind, started }, title, note) {
  const time = new Date(started).toTimeString().slice(0, 8);
  const sign = kind === "command" || kind === "terminal" ? "$" : "»";
  const lines = visible(title).replaceAll("\n", `\n\x1b[K${" ".repeat(time.length + 3)}`);
  return `${ON_HEADING}\x1b[K${GREY}${time} ${BLUE}${BOLD}${sign} ${PLAIN}${lines}\x1b[22m${GREY}${note}${RESET}\n`;
}

/**
 * @param {string} status
 * @param {number} ms
 */
function footing(status, ms) {
  const mark = /^(exit 0|done)\b/.test(status) ? `${GREEN}✓` : status.startsWith("cancelled") ? `${YELLOW}■` : `${RED}✗`;
  return `${mark} ${visible(status.replace(/^done /, ""))}${GREY} · ${duration(ms)}${RESET}\n\n`;
}

/** @param {string} diff */
function colourDiff(diff) {
  return diff.replace(/^(?:(---|\+\+\+|@@) |[-+]).*/gm, (line, header) => (header ? GREY : line[0] === "+" ? GREEN : RED) + line + PLAIN);
}

/** @param {string} data */
function decodeBase64(data) {
  const binary = atob(data);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}
