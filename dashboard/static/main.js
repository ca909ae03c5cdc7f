import { find, setState, setText, toast } from "./dom.js";
import { address, entryPath, visible } from "./format.js";
import { Link } from "./link.js";
import { showEntries, showJobs, showQuestions } from "./lists.js";
import { Screen } from "./screen.js";
import { Viewer } from "./viewer.js";

/** @import { Entry, Refusal, State } from "./protocol.js" */

const BANNERS = {
  live: "",
  reconnecting: "The connection to sshmcp is down. This page keeps trying, and will resume where it stopped.",
  ended: "sshmcp has stopped, so this page no longer updates. Ask your agent for the new dashboard link.",
};

/** A job is listed once it has lasted this many milliseconds, so quick ones do not make the page jump. */
const SETTLE = 400;

/** The one entry to show, on a session's own page. */
const alone = location.pathname.startsWith("/session/") ? keyIn(location.pathname) : undefined;
/** @type {HTMLInputElement} */
const historyInput = find("#history");
/** @type {Set<string>} */
const stopping = new Set();
/** @type {Map<string, boolean>} whether each job has settled */
let settled = new Map();
/** @type {State["activity"] | undefined} each entry's activity when it was last in view */
let seen;

/** @type {State | undefined} */
let state;
/** @type {string | undefined} */
let selected;
/** @type {Screen | undefined} */
let screen;
/** @type {Viewer | undefined} */
let viewer;

const link = new Link(() => "/ws/dashboard", receive, (linkState) => {
  document.body.dataset.link = linkState;
  setState(find("#link"), linkState);
  setText(find("#banner"), BANNERS[linkState]);
  find("#banner").hidden = linkState === "live";
  stopping.clear();
  if (linkState === "ended") viewer?.close();
});

document.body.classList.toggle("alone", alone !== undefined);
addEventListener("hashchange", render);
setInterval(() => document.body.dataset.link === "live" && state?.jobs.length && render(), 1000);
historyInput.addEventListener("change", () => {
  if (historyInput.reportValidity()) send({ type: "history", lines: historyInput.valueAsNumber });
});

/** @param {State | Refusal} message */
function receive(message) {
  if (message.type === "error") {
    stopping.delete(message.id);
    toast(message.message);
  } else {
    if (message.history !== state?.history) {
      historyInput.valueAsNumber = message.history;
      stopViewing();
    }
    const known = settled;
    settled = new Map(message.jobs.map(({ id }) => [id, known.get(id) ?? !state]));
    setTimeout(settle, SETTLE, message.jobs);
    state = message;
  }
  render();
}

/** @param {State["jobs"]} jobs */
function settle(jobs) {
  const lasting = jobs.filter(({ id }) => settled.get(id) === false);
  for (const { id } of lasting) settled.set(id, true);
  if (lasting.length) render();
}

/** @param {object} request */
function send(request) {
  const sent = link.send(request);
  if (!sent) toast("Not sent: there is no connection to sshmcp.");
  return sent;
}

/** @param {string} path the page's path or fragment */
function keyIn(path) {
  try {
    return decodeURIComponent(path.slice(1));
  } catch {
    return "";
  }
}

function stopViewing() {
  viewer?.close();
  viewer = undefined;
}

function render() {
  if (!state) return;
  const entries = new Map();
  for (const entry of state.sessions) entries.set(`session/${entry.name}`, entry);
  for (const entry of state.hosts) entries.set(`host/${entry.name}`, entry);
  const key = alone ?? [keyIn(location.hash), selected, ...entries.keys()].find((candidate) => entries.has(candidate));
  if (key !== selected) stopViewing();
  selected = key;

  const jobs = state.jobs.filter((job) => settled.get(job.id) && (!alone || job.entry === alone));
  const { activity } = state;
  seen ??= { ...activity };
  if (key) seen[key] = activity[key];
  const view = { jobs, selected, unseen: (/** @type {string} */ other) => (activity[other] ?? 0) !== (seen?.[other] ?? 0) };
  showEntries("session", state.sessions, view, send);
  showEntries("host", state.hosts, view, send);
  showJobs(jobs, stopping, send);
  showQuestions(state.questions, send);
  find("#empty").hidden = key !== undefined;
  find("#view").hidden = key === undefined;
  if (key) showView(key, entries.get(key));

  const news = state.questions.length ? "Answer needed · " : jobs.length ? `(${jobs.length}) ` : "";
  document.title = `${news}${key ? `${find("#name").textContent} · ` : ""}sshmcp`;
}

/**
 * @param {string} key
 * @param {Entry | undefined} entry missing when a session's own page outlives the session
 */
function showView(key, entry) {
  setText(find("#name"), visible(key.replace(/^\w+\//, "")));
  setText(find("#address"), entry ? address(entry) : "no session has this name");
  setState(find("#status"), entry?.status ?? "ended");
  find("#alone").hidden = !key.startsWith("session/");
  find("#alone").setAttribute("href", `/${entryPath(key)}`);
  screen ??= new Screen();
  if (!entry || viewer?.ended) stopViewing();
  if (entry && document.body.dataset.link === "live") viewer ??= new Viewer(key, screen);
}
