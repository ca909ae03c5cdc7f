// The page's text pipeline, without a browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Filter } from "../../dashboard/static/filter.js";
import { Transcript } from "../../dashboard/static/transcript.js";

const canvas = { rows: 24, makeRoom() {} };
const plain = (text) => text.replace(/\x1b\[[\d;]*[mK]|\r/g, "").replace(/^\d\d:\d\d:\d\d /gm, "");

/** Returns a message of records, each given as [job, type, text]. */
function output(records, skipped = 0) {
  const label = (job) => [job, { kind: "command", title: job, started: "2026-01-01T00:00:00Z" }];
  return {
    skipped,
    jobs: Object.fromEntries(records.map(([job]) => label(job))),
    records: records.map(([job, type, text]) => ({ job, type, data: Buffer.from(text).toString("base64") })),
  };
}

function seeded(seed) {
  return (n) => (seed = (seed * 48271) % 2147483647) % n;
}

test("history is grouped by job", () => {
  const transcript = new Transcript(canvas);
  transcript.add(output([
    ["a", "start", "a"], ["b", "start", "b"], ["a", "stdout", "a1"], ["b", "stdout", "b1\n"],
    ["a", "stdout", "a2"], ["b", "end", "exit 1"], ["a", "end", "exit 0"],
  ]), 0);
  assert.equal(plain(transcript.take(0)), "$ b\nb1\n✗ exit 1 · 0 ms\n\n$ a\na1a2\n✓ exit 0 · 0 ms\n\n");
});

test("a job waits its turn, and a line that was cut short is shown again whole", () => {
  const transcript = new Transcript(canvas);
  transcript.add(output([["a", "start", "a"], ["a", "stdout", "half"]]), 0);
  assert.equal(plain(transcript.take(0)), "$ a\nhalf");
  transcript.add(output([["b", "start", "b"], ["b", "end", "exit 0"]]), 10);
  assert.equal(transcript.take(10), "");
  assert.equal(plain(transcript.take(400)), "\n\n$ b\n✓ exit 0 · 0 ms\n\n");
  transcript.add(output([["a", "stdout", " a line\n"]]), 500);
  assert.equal(plain(transcript.take(500)), "$ a  (continued)\nhalf a line\n");
});

test("a job that never pauses cannot hide another", () => {
  const transcript = new Transcript(canvas);
  let text = "";
  for (let now = 0; now < 2000; now += 100) {
    transcript.add(output([["a", "stdout", "a\n"], ...(now === 100 ? [["b", "start", "b"]] : [])]), now);
    text += transcript.take(now);
  }
  assert.match(plain(text), /\$ b\n/);
});

test("a gap is marked", () => {
  const transcript = new Transcript(canvas);
  transcript.add(output([["a", "stdout", "tail\n"]], 2_500_000), 0);
  assert.equal(plain(transcript.take(0)), "⋯ 2.5 MB not shown\n$ a  (continued)\ntail\n");
});

test("where the bytes are cut makes no difference", () => {
  const bytes = Buffer.from("\x1b[1;31mrød\x1b[0m 日本\x1b]0;title\x1b\\\x1b]52;c;eA==\x07!\x1b(B\x1b[?25l\n");
  for (let cut = 0; cut <= bytes.length; cut++) {
    const filter = new Filter(false, canvas);
    const text = filter.write("stdout", bytes.subarray(0, cut)) + filter.write("stdout", bytes.subarray(cut));
    assert.equal(plain(text), "rød 日本!\n", `cut at ${cut}`);
  }
});

test("random output lets through only colour and movement within its own lines", () => {
  const parts = ["\x1b", "\x1b[", "\x1b]", "\x1bP", "\x9b", "\x9d", "\x07", "\n", "\r", "\\", "?", ";", " ", ..."0239mAFHJKSchlnrx"];
  for (let seed = 1; seed <= 500; seed++) {
    const random = seeded(seed);
    const filter = new Filter(false, canvas);
    let text = "";
    for (let writes = 0; writes < 20; writes++) {
      const chunk = Array.from({ length: random(12) }, () => parts[random(parts.length)]).join("");
      text += filter.write(random(2) ? "stdout" : "stderr", Buffer.from(chunk));
    }
    let row = 0;
    const rest = text.replace(/\n|\x1b\[(\d+)[AF]|\x1b\[[\d;:]*[mCDGKPX@]|\x1b\[0*(?:;[\d;]*)?J/g, (control, up) => {
      row += control === "\n" ? 1 : -(up ?? 0);
      assert.ok(row >= 0, `seed ${seed} climbs above its heading`);
      return "";
    });
    assert.doesNotMatch(rest, /[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]/, `seed ${seed}`);
  }
});
