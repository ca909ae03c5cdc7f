import { find, toast } from "./dom.js";
import { matchColours, theme } from "./palette.js";
import { FitAddon } from "./xterm/addon-fit.mjs";
import { SearchAddon } from "./xterm/addon-search.mjs";
import { Terminal } from "./xterm/xterm.mjs";

const dark = matchMedia("(prefers-color-scheme: dark)");
/** The size of the terminal that a job with a tty is given. */
const TTY = { cols: 120, rows: 40 };
/** xterm.js lets the page breathe only between writes, so none is longer than this. */
const SLICE = 2000;

/** The read-only terminal, with its autoscroll switch, search box and copy button. */
export class Screen {
  #terminal = new Terminal({
    allowProposedApi: true, // Search highlights need it.
    convertEol: true,
    cursorInactiveStyle: "none",
    disableStdin: true,
    fontFamily: getComputedStyle(document.body).getPropertyValue("--mono"),
    minimumContrastRatio: 4.5,
    scrollback: 20_000, // The longest history, with room for headings and wrapped lines.
    theme: theme(dark.matches),
  });
  #fit = new FitAddon();
  #finder = new SearchAddon();
  /** @type {HTMLInputElement} */
  #follow = find("#follow");
  /** @type {HTMLInputElement} */
  #search = find("#search");
  #scrolledUp = false;
  #roomy = false;

  /** The terminal measures its font, so its element must be showing by now. */
  constructor() {
    const terminal = this.#terminal;
    terminal.loadAddon(this.#fit);
    terminal.loadAddon(this.#finder);
    terminal.open(find("#terminal"));
    terminal.textarea?.setAttribute("aria-label", "Output. The arrow and page keys scroll it.");
    terminal.attachCustomKeyEventHandler((event) => this.#scrollByKey(event));
    new ResizeObserver(() => this.#refit()).observe(find("#terminal"));
    this.#refit();
    dark.addEventListener("change", () => (terminal.options.theme = theme(dark.matches)));

    terminal.onScroll(() => {
      const scrolledUp = terminal.buffer.active.viewportY < terminal.buffer.active.baseY;
      if (scrolledUp !== this.#scrolledUp) this.#follow.checked = !scrolledUp;
      this.#scrolledUp = scrolledUp;
    });
    this.#follow.addEventListener("change", () => this.#follow.checked && terminal.scrollToBottom());
    find("#copy").addEventListener("click", () => this.#copy());
    this.#wireSearch();
  }

  get rows() {
    return this.#terminal.rows;
  }

  /** @param {boolean} needed whether to shrink the type until a program's whole screen fits */
  makeRoom(needed) {
    if (needed === this.#roomy) return;
    this.#roomy = needed;
    this.#refit();
  }

  #refit() {
    const { options } = this.#terminal;
    options.lineHeight = this.#roomy ? 1 : 1.25;
    for (let size = 13; size >= 8; size--) {
      options.fontSize = size;
      const { cols, rows } = this.#fit.proposeDimensions() ?? TTY;
      if (!this.#roomy || (cols >= TTY.cols && rows >= TTY.rows)) break;
    }
    this.#fit.fit();
  }

  clear() {
    this.makeRoom(false);
    this.#finder.clearDecorations();
    find("#matches").textContent = "";
    this.#terminal.scrollToBottom();
    this.#follow.checked = true;
    // As a sequence, the reset takes its turn behind text that is still queued.
    this.#terminal.write("\x1bc\x1b[?25l");
  }

  /**
   * @param {string} text
   * @returns {Promise<void>} settled once the terminal has taken it in
   */
  write(text) {
    // At the bottom, xterm.js follows by itself, so staying put takes a step back.
    const stayAt = this.#follow.checked || this.#scrolledUp ? undefined : this.#terminal.buffer.active.viewportY;
    const stay = () => {
      if (stayAt !== undefined && !this.#follow.checked) this.#terminal.scrollToLine(stayAt);
    };
    for (let at = 0; at < text.length; at += SLICE) this.#terminal.write(text.slice(at, at + SLICE), stay);
    return new Promise((resolve) => this.#terminal.write("", resolve));
  }

  /**
   * Always returns false, which leaves Tab, copy and the other shortcuts to the browser.
   * @param {KeyboardEvent} event
   */
  #scrollByKey(event) {
    const { length } = this.#terminal.buffer.active;
    const lines = { ArrowUp: -1, ArrowDown: 1, PageUp: 1 - this.rows, PageDown: this.rows - 1, Home: -length, End: length }[event.key];
    if (lines && event.type === "keydown") this.#terminal.scrollLines(lines);
    return false;
  }

  #wireSearch() {
    const search = this.#search;
    const options = () => ({ decorations: matchColours(dark.matches) });
    this.#finder.onDidChangeResults(({ resultIndex, resultCount }) => {
      const place = resultIndex < 0 ? `${resultCount}+` : `${resultIndex + 1} of ${resultCount}`;
      find("#matches").textContent = search.value && (resultCount ? place : "no match");
    });
    // The newest match is the likeliest to be wanted.
    search.addEventListener("input", () => this.#finder.findPrevious(search.value, options()));
    search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#finder[event.shiftKey ? "findPrevious" : "findNext"](search.value, options());
    });
    document.addEventListener("keydown", (event) => {
      const slash = event.key === "/" && !(event.target instanceof HTMLInputElement);
      if (!slash && !(event.key === "f" && (event.ctrlKey || event.metaKey))) return;
      event.preventDefault();
      search.focus();
      search.select();
    });
  }

  async #copy() {
    const terminal = this.#terminal;
    const whole = !terminal.hasSelection();
    if (whole) terminal.selectAll();
    const text = terminal.getSelection();
    if (whole) terminal.clearSelection();
    try {
      await navigator.clipboard.writeText(whole ? `${text.replace(/ +$/gm, "").trimEnd()}\n` : text);
      toast(whole ? "Copied everything" : "Copied the selection");
    } catch {
      toast("The browser keeps this page from the clipboard. Select the text and press Ctrl+C.");
    }
  }
}
