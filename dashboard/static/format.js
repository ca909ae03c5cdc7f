/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : elapsed(ms);
}

/** @param {number} ms */
export function elapsed(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {import("./protocol.js").Entry} entry */
export function address({ user, host, port }) {
  return `${user}@${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/**
 * Turns the characters that could hide or reorder part of a command into ones that show.
 * @param {string} text
 */
export function visible(text) {
  return text
    .replace(/[\x00-\x08\x0b-\x1f]/g, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)))
    .replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

/**
 * Escapes the name in an entry's key, for use in a URL.
 * @param {string} key "session/NAME" or "host/NAME"
 */
export function entryPath(key) {
  return key.replace(/(?<=\/).*/s, encodeURIComponent);
}
