// Two slots of the 256-colour table are redefined by each theme, so that text already
// on the screen follows a change between light and dark.
const STDERR_SLOT = 52;
const HEADING_SLOT = 235;

export const RESET = "\x1b[0m";
export const BOLD = "\x1b[1m";
export const RED = "\x1b[31m";
export const GREEN = "\x1b[32m";
export const YELLOW = "\x1b[33m";
export const BLUE = "\x1b[34m";
export const GREY = "\x1b[90m";
export const PLAIN = "\x1b[39m";
export const ON_STDERR = `\x1b[48;5;${STDERR_SLOT}m`;
export const ON_HEADING = `\x1b[48;5;${HEADING_SLOT}m`;

/**
 * @param {boolean} dark
 * @returns {import("./xterm/xterm.mjs").ITheme}
 */
export function theme(dark) {
  /** @type {(onLight: string, onDark: string) => string} */
  const pick = (onLight, onDark) => (dark ? onDark : onLight);
  const extendedAnsi = [];
  extendedAnsi[STDERR_SLOT - 16] = pick("#fdeeee", "#2d171c");
  extendedAnsi[HEADING_SLOT - 16] = pick("#eef1f6", "#1b212d");
  return {
    extendedAnsi,
    background: pick("#ffffff", "#0e1117"),
    foreground: pick("#1d2330", "#d3d9e5"),
    selectionBackground: pick("#bcd0ff", "#2f4a86"),
    black: pick("#1d2330", "#3a4354"),
    red: pick("#c42b35", "#ff7f86"),
    green: pick("#16793c", "#56d08a"),
    yellow: pick("#946000", "#eab84f"),
    blue: pick("#2b59d0", "#7ba3ff"),
    magenta: pick("#8e3fc0", "#cf9bff"),
    cyan: pick("#0b7285", "#5ccfe0"),
    white: pick("#c5cbd6", "#c5cbd6"),
    brightBlack: pick("#636d7f", "#8590a4"),
    brightRed: pick("#d6323d", "#ff9da2"),
    brightGreen: pick("#188542", "#7fe3a8"),
    brightYellow: pick("#a06800", "#f5d07f"),
    brightBlue: pick("#3565e0", "#a1beff"),
    brightMagenta: pick("#9d4bd1", "#dfbaff"),
    brightCyan: pick("#0c7f94", "#8be1ed"),
    brightWhite: "#ffffff",
  };
}

/**
 * @param {boolean} dark
 * @returns {import("./xterm/addon-search.mjs").ISearchOptions["decorations"]}
 */
export function matchColours(dark) {
  const [match, active] = dark ? ["#54440f", "#9a6700"] : ["#fff0a8", "#ffc53d"];
  return { matchBackground: match, matchOverviewRuler: match, activeMatchBackground: active, activeMatchColorOverviewRuler: active };
}
