// The shapes of the server's messages. The Go package's comment says what they mean.

/**
 * @typedef {object} Entry
 * @property {string} name
 * @property {string} host
 * @property {number} port
 * @property {string} user
 * @property {string} status
 *
 * @typedef {object} Job
 * @property {string} id
 * @property {string} entry "session/NAME" or "host/NAME"
 * @property {string} kind
 * @property {string} title
 * @property {string} state
 * @property {string} [started]
 * @property {number} [done]
 * @property {number} [total]
 *
 * @typedef {{id: string, host: string, prompt: string, echo: boolean}} Question
 *
 * @typedef {object} State
 * @property {"state"} type
 * @property {Entry[]} sessions
 * @property {Entry[]} hosts
 * @property {Job[]} jobs
 * @property {Record<string, number>} activity
 * @property {Question[]} questions
 * @property {number} history
 *
 * @typedef {{type: "error", id: string, message: string}} Refusal
 *
 * @typedef {{kind: string, title: string, started: string}} Label
 * @typedef {{job: string, type: "start" | "stdout" | "stderr" | "end", data: string, ms?: number}} Piece
 * @typedef {{next: number, skipped: number, jobs: Record<string, Label>, records: Piece[]}} Output
 */

export {};
