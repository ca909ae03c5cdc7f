// These tests share one sshmcp and run in order: the first needs it unused, and the last ends it.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { after, test } from "node:test";
import { call, clipboard, copy, eventually, finish, link, open, rows, screenshot, shows } from "./browser.js";

after(finish);

const run = (session, command, more) => call("ssh_exec", { session, command, ...more });
const connect = (name) => call("ssh_connect", { name, host: "web1" });
const taskIn = (reply) => /task=(\S+)/.exec(reply)[1];
const numbers = (text) => (text.match(/^\d+$/gm) ?? []).map(Number);
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);
/** A script's way to wait for the test. */
const until = (file) => `until [ -e ~/${file} ]; do sleep 0.05; done`;
const release = (file) => writeFile(`${process.env.REMOTE_HOME}/${file}`, "");

async function openSession(t, name) {
  await connect(name);
  return open(t, `/#session/${name}`);
}

test("an empty page says what will come, and then shows it live", async (t) => {
  const page = await open(t);
  await page.getByText("Nothing has run yet").waitFor();
  await screenshot(page, "empty");

  const command = String.raw`printf '\033[32mfine\033[0m\n'; ${until("seen")}; echo broken >&2; exit 3`;
  const running = call("ssh_exec", { host: "web1", command });
  await shows(page, /^fine$/m);
  await release("seen");
  await running;
  await shows(page, /\$ printf .*\nfine\nbroken\n✗ exit 3 · [\d.]+ m?s/);
  assert.match(await page.locator("#hosts li").innerText(), /web1[^]*@127\.0\.0\.1:\d+[^]*Connected/);
  const style = (text, property) => page.locator(".xterm-rows span", { hasText: text })
    .evaluate((span, name) => getComputedStyle(span)[name], property);
  assert.equal(await style(/^fine/, "color"), "rgb(86, 208, 138)");
  assert.notEqual(await style(/^broken/, "backgroundColor"), await style(/^fine/, "backgroundColor"));

  assert.doesNotMatch(page.url(), /token/);
  await page.reload();
  await shows(page, /^broken$/m);
});

test("a late joiner gets the history, at the length that the page sets", async (t) => {
  await connect("late");
  await run("late", "seq 3000");
  const page = await open(t, "/#session/late");
  await shows(page, /3000\n✓ exit 0/);
  assert.deepEqual(numbers(await copy(page)), range(2502, 3000));

  for (const lines of [2000, 50, 500]) {
    await page.getByLabel("History").fill(String(lines));
    await page.keyboard.press("Enter");
    await eventually(async () => String(numbers(await copy(page)).length), new RegExp(`^${lines - 1}$`));
  }
  await page.getByLabel("History").fill("7");
  assert.equal(await page.getByLabel("History").evaluate((input) => input.validity.valid), false);
});

test("search, copy and scrolling work by keyboard", async (t) => {
  const page = await openSession(t, "keys");
  await run("keys", "printf 'nee%s\\n' dle; seq 200; printf 'nee%s\\n' dle; seq 200 400");
  await shows(page, /400\n✓/);
  await page.keyboard.press("/");
  await page.keyboard.type("needle");
  await page.getByText("2 of 2").waitFor();
  await shows(page, /200\nneedle/);
  await screenshot(page, "search");
  await page.keyboard.press("Enter");
  await shows(page, /needle\n1\n/);
  assert.equal(await copy(page), "needle");

  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.press("End");
  await shows(page, /400\n✓/);
  await page.keyboard.press("Shift+Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "alone");
  await page.locator("#hosts a", { hasText: "web1" }).press("Enter");
  await shows(page, /^broken$/m);
});

test("output is followed until the person scrolls up or switches that off", async (t) => {
  const page = await openSession(t, "follow");
  // A slow command would open the list of jobs, and so resize the terminal.
  await page.addStyleTag({ content: "#work { display: none }" });
  const follow = page.getByRole("switch", { name: "Autoscroll" });
  const staysPut = async (last) => {
    const before = await rows(page);
    await run("follow", `seq ${last - 99} ${last}`);
    await eventually(() => copy(page), new RegExp(`${last}\n✓`));
    assert.ok((await rows(page)).startsWith(before.trimEnd()));
    await follow.check();
    await shows(page, new RegExp(`${last}\n✓`));
  };
  await run("follow", "seq 100");
  await shows(page, /100\n✓/);
  await follow.uncheck();
  await staysPut(200);

  await page.locator(".xterm-screen").hover();
  await page.mouse.wheel(0, -600);
  await shows(page, /^[^✓]*$/);
  assert.equal(await follow.isChecked(), false);
  await staysPut(300);
});

test("commands side by side keep their lines whole and under their own names", async (t) => {
  const page = await open(t, "/#host/web2");
  const chatter = (name) => `for i in $(seq 40); do printf ${name}; sleep 0.02; echo "-$i"; done`;
  await Promise.all(["A", "B"].map((name) => call("ssh_exec", { host: "web2", command: chatter(name) })));
  const text = await eventually(() => copy(page), /^✓ exit 0[^]*^✓ exit 0/m);
  for (const name of ["A", "B"]) {
    const turns = text.split(/^(?=\d\d:\d\d:\d\d )/m).filter((turn) => turn.includes(`printf ${name};`));
    assert.deepEqual(turns.join("").match(/^[AB].+$/gm), range(1, 40).map((n) => `${name}-${n}`));
    assert.match(turns.at(-1), new RegExp(`(${name}-40|\\(continued\\) *)\n✓`)); // A turn may end just before the status.
  }
});

test("a task's output arrives with nobody polling, and the person can stop jobs", async (t) => {
  const page = await openSession(t, "work");
  await run("work", `${until("tick")}; echo "$((6 * 7))"`, { background: true });
  await release("tick");
  await shows(page, /^42$/m);

  const running = run("work", "sleep 601");
  await page.locator("#jobs li", { hasText: /Running.*sleep 601.*\d+ s/s }).waitFor();
  const queued = run("work", "echo never");
  await page.locator("#jobs li", { hasText: /Queued.*echo never/s }).getByRole("button").click();
  assert.match(await queued, /^cancelled[^]*person/);
  await page.getByRole("button", { name: "Stop sleep 601" }).click();
  assert.match(await running, /^cancelled[^]*person/);
  await page.locator("#work").waitFor({ state: "hidden" });
  await shows(page, /■ cancelled/);
});

test("file operations are shown", async (t) => {
  const page = await openSession(t, "files");
  await call("ssh_write_file", { session: "files", path: "notes.txt", content: "a\n" });
  await call("ssh_edit_file", { session: "files", path: "notes.txt", old_string: "a", new_string: "b" });
  await call("ssh_read_file", { session: "files", path: "notes.txt" });
  await shows(page, /» write .*notes\.txt[^]*» edit .*notes\.txt[^]*» read .*notes\.txt[^]*✓/);
  assert.match(await rows(page), /^-a\n\+b$/m);
});

test("a transfer has a progress bar, and can be stopped", async (t) => {
  const page = await open(t, "/#host/backup");
  const upload = call("sftp_upload", { host: "backup", local_path: "dump.sql", remote_path: "dump.sql", timeout_seconds: 55 });
  await page.waitForFunction(() => document.querySelector("#jobs progress")?.value > 0);
  assert.match(await page.locator("#jobs .bytes").innerText(), /B of 4\.0 GB/);
  await page.getByRole("button", { name: /^Stop upload/ }).click();
  assert.match(await upload, /^cancelled[^]*person/);
});

test("a session has a page of its own, and can be removed once disconnected", async (t) => {
  const page = await openSession(t, "solo");
  const alone = await open(t, await page.getByLabel("Open this terminal alone").getAttribute("href"));
  await run("solo", "echo here");
  await shows(alone, /^here$/m);
  assert.equal(await alone.locator("nav").isVisible(), false);
  await screenshot(alone, "alone");

  assert.equal(await page.getByRole("button", { name: "Remove solo" }).count(), 0);
  await call("ssh_disconnect", { session: "solo" });
  await page.getByRole("button", { name: "Remove solo" }).click();
  await page.locator("#sessions li", { hasText: "solo" }).waitFor({ state: "detached" });
  await alone.locator("#status", { hasText: "Ended" }).waitFor();
});

test("a host shows that something ran there, and can be removed once disconnected", async (t) => {
  const page = await open(t, "/#host/web1");
  const web2 = page.locator("#hosts li", { hasText: "web2" });
  await web2.waitFor();
  await call("ssh_exec", { host: "web2", command: "true" });
  const dot = web2.getByTitle("Something ran");
  await dot.click();
  await dot.waitFor({ state: "hidden" });

  await call("ssh_disconnect", { host: "backup" });
  await page.getByRole("button", { name: "Remove backup" }).click();
  await page.locator("#hosts li", { hasText: "backup" }).waitFor({ state: "detached" });
});

test("markup and terminal escapes stay inert", async (t) => {
  const page = await openSession(t, "inert");
  await page.evaluate(() => navigator.clipboard.writeText("mine"));
  await run("inert", "echo evidence");
  const markup = "<img src=x onerror=alert(1)>";
  const escapes = String.raw`\033]0;owned\007\033]52;c;b3duZWQ=\007\033]8;;https://example.invalid\007link\033]8;;\007\033[9A\033[H\033[2J\033[3J\033c\033[?1049h`;
  const task = taskIn(await run("inert", `printf '${markup}${escapes}\\n' # \x1b[2J\x1b]0;owned\x07\n${until("inert")}`, { background: true }));
  await shows(page, /^evidence$[^]*␛\[2J[^]*^<img src=x onerror=alert\(1\)>link$/m);
  await page.locator("#jobs li", { hasText: markup }).waitFor();
  assert.equal(await page.locator("img[src=x]").count(), 0);
  assert.doesNotMatch(await page.title(), /owned/);
  assert.equal(await clipboard(page), "mine");
  await call("ssh_cancel_command", { task_id: task });
});

test("a full-screen program is drawn, and what ran before it is kept", async (t) => {
  const page = await openSession(t, "screen");
  await run("screen", "echo before");
  const draw = String.raw`printf '\033[?1049h\033[2J\033[40;118Hend\033[2;5Hsecond\033[Hfirst'; read`;
  const task = taskIn(await run("screen", draw, { tty: true }));
  await shows(page, /^first\n {4}second\n{38} {117}end/);
  await call("ssh_send_input", { task_id: task, keys: ["Enter"] });
  await eventually(() => copy(page), /^before$[^]*^first\n {4}second$[^]*✓ exit 0/m);
});

test("a password is asked for on the page, and can be declined", async (t) => {
  const page = await open(t, "/#host/web1");
  const login = () => call("ssh_exec", { host: "vault", command: "status", timeout_seconds: 1 });
  await eventually(login, /http:\/\/127\.0\.0\.1/);
  const question = page.locator(".question", { hasText: /vault[^]*password/i });
  await question.getByRole("button", { name: "Decline" }).click();
  await question.waitFor({ state: "detached" });

  await eventually(login, /http:\/\/127\.0\.0\.1/);
  await question.locator("input[type=password]").fill("open sesame");
  assert.match(await page.title(), /^Answer needed/);
  await screenshot(page, "prompt");
  await page.keyboard.press("Enter");
  await question.waitFor({ state: "detached" });
  await eventually(login, /^exit 0.*\nwelcome/);
});

test("a reconnect resumes with no gap and no repeat", async (t) => {
  const page = await openSession(t, "resume");
  const counting = run("resume", `seq 100; ${until("cut")}; seq 101 900`);
  await shows(page, /^100$/m);
  link.cut();
  await page.locator("#link", { hasText: "Reconnecting" }).waitFor();
  await screenshot(page, "reconnecting");
  await release("cut");
  await counting;
  link.down = false;
  await shows(page, /900\n✓/);
  await page.locator("#link", { hasText: "Live" }).waitFor();
  assert.deepEqual(numbers(await copy(page)), range(1, 900));
});

test("the page answers during a flood, and ends on its last line", async (t) => {
  const page = await openSession(t, "flood");
  await page.evaluate(() => {
    window.longestTask = 0;
    new PerformanceObserver((list) => {
      window.longestTask = Math.max(window.longestTask, ...list.getEntries().map((entry) => entry.duration));
    }).observe({ type: "longtask" });
  });
  const burst = "yes 'the quick brown fox jumps over the lazy dog' | head -c 50000000";
  const flood = run("flood", `${burst}; until [ -e ~/ebb ]; do ${burst}; done; ${burst}; echo; echo LAST`, { timeout_seconds: 55 });
  await shows(page, /^the quick brown fox/m);
  await page.getByLabel("Search the output").click();
  await screenshot(page, "flood");
  await release("ebb");
  await flood;
  await shows(page, /^LAST\n✓ exit 0/m);
  assert.match(await copy(page), /⋯ [\d.]+ [kMG]B not shown/);
  t.diagnostic(`longest task in the tab: ${await page.evaluate(() => window.longestTask)} ms`);
});

test("light, dark and narrow windows", async (t) => {
  const page = await open(t, "/#host/web1", { colorScheme: "light", viewport: { width: 380, height: 700 } });
  await shows(page, /^broken$/m);
  const background = () => page.locator(".xterm-scrollable-element").evaluate((e) => getComputedStyle(e).backgroundColor);
  await eventually(background, /255, 255, 255/);
  for (const control of await page.locator(".controls > :visible, .xterm-screen").all()) {
    const { x, width } = await control.boundingBox();
    assert.ok(x >= 0 && x + width <= 380);
  }
  await screenshot(page, "narrow");
  await page.emulateMedia({ colorScheme: "dark" });
  await eventually(background, /14, 17, 23/);
});

test("the page says when sshmcp has ended, and keeps what it showed", async (t) => {
  const page = await open(t, "/#host/web1");
  await shows(page, /^broken$/m);
  process.kill(Number(process.env.SSHMCP_PID), "SIGTERM");
  await page.locator("#link", { hasText: "Ended" }).waitFor();
  await shows(page, /^broken$/m);
  await screenshot(page, "ended");
});
