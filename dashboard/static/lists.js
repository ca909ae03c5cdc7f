// The parts of the page that mirror the server's lists.

import { find, setState, setText, syncRows } from "./dom.js";
import { address, elapsed, entryPath, size, visible } from "./format.js";

/** @import { Entry, Job, Question } from "./protocol.js" */
/** @typedef {(request: {type: string, id: string, secret?: string}) => boolean} Send */

/**
 * @param {"session" | "host"} kind
 * @param {Entry[]} entries
 * @param {{jobs: Job[], selected?: string, unseen: (key: string) => boolean}} view
 * @param {Send} send
 */
export function showEntries(kind, entries, { jobs, selected, unseen }, send) {
  const list = find(`#${kind}s`);
  find(`section:has(#${kind}s)`).hidden = entries.length === 0;
  syncRows(list, "#entry", new Map(entries.map((entry) => [entry.name, entry])), (row, entry) => {
    const key = `${kind}/${entry.name}`;
    const link = find("a", row);
    link.setAttribute("href", `#${entryPath(key)}`);
    link.title = `${visible(entry.name)}\n${address(entry)}`;
    link.ariaCurrent = String(key === selected);
    setText(find(".name", row), visible(entry.name));
    setText(find(".address", row), address(entry));
    setState(find(".status", row), entry.status);

    const count = jobs.filter((job) => job.entry === key).length;
    const busy = find(".busy", row);
    busy.hidden = count === 0 && !unseen(key);
    busy.title = count ? `${count} in progress` : "Something ran since you last looked";
    setText(busy, count ? String(count) : "");

    const remove = find(".remove", row);
    remove.hidden = entry.status !== "disconnected" || count > 0;
    remove.ariaLabel = `Remove ${entry.name}`;
    remove.onclick = () => send({ type: "forget", id: key });
  });
}

/**
 * @param {Job[]} jobs
 * @param {Set<string>} stopping the jobs that this page has asked to stop
 * @param {Send} send
 */
export function showJobs(jobs, stopping, send) {
  find("#work").hidden = jobs.length === 0;
  // The list grows upwards, so that a new job does not move a Stop button from under the pointer.
  syncRows(find("#jobs"), "#job", new Map(jobs.toReversed().map((job) => [job.id, job])), (row, job) => {
    const title = visible(job.title);
    setState(find(".state", row), job.state);
    setText(find(".where", row), visible(job.entry.replace(/^\w+\//, "")));
    find(".where", row).setAttribute("href", `#${entryPath(job.entry)}`);
    setText(find(".title", row), title);
    find(".title", row).title = title;
    setText(find("time", row), job.started ? elapsed(Date.now() - Date.parse(job.started)) : "");

    const { done = 0, total = 0 } = job;
    find(".amount", row).hidden = job.kind !== "transfer";
    /** @type {HTMLProgressElement} */ (find("progress", row)).value = total && done / total;
    setText(find(".bytes", row), total ? `${size(done)} of ${size(total)}` : size(done));

    /** @type {HTMLButtonElement} */
    const stop = find(".stop", row);
    const showStop = () => {
      stop.disabled = stopping.has(job.id);
      setText(stop, stop.disabled ? "Stopping" : "Stop");
    };
    showStop();
    stop.ariaLabel = `Stop ${title}`;
    stop.onclick = () => {
      if (send({ type: "stop", id: job.id })) stopping.add(job.id);
      showStop();
    };
  });
}

/**
 * @param {Question[]} questions
 * @param {Send} send
 */
export function showQuestions(questions, send) {
  syncRows(find("#questions"), "#question", new Map(questions.map((q) => [q.id, q])), (form, { id, host, prompt, echo }) => {
    if (form.onsubmit) return; // A question never changes.
    /** @type {HTMLInputElement} */
    const input = find("input", form);
    setText(find(".host", form), visible(host));
    setText(find(".prompt", form), visible(prompt.replaceAll("\r\n", "\n")));
    input.type = echo ? "text" : "password";
    find(".decline", form).onclick = () => send({ type: "decline", id });
    form.onsubmit = (event) => {
      event.preventDefault();
      if (send({ type: "answer", id, secret: input.value })) input.value = "";
    };
    // Taking the focus from another field could send one host's secret to another.
    if (!(document.activeElement instanceof HTMLInputElement)) input.focus();
  });
}
