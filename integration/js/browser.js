// What the dashboard's tests need: an agent, a browser, and a link between the
// browser and sshmcp that can be cut. dashboard_browser_test.go sets the environment.

import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { chromium } from "playwright-core";

const { BEARER, CHROMIUM, MCP_URL, PAGE, SCREENSHOTS } = process.env;
const PATIENCE = 60_000;

const agent = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${BEARER}` } };
await agent.connect(new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit }));
const browser = await chromium.launch({ executablePath: CHROMIUM });

const sockets = new Set();
const relay = net.createServer((near) => {
  const far = net.connect(new URL(PAGE).port, "127.0.0.1");
  for (const [from, to] of [[near, far], [far, near]]) {
    sockets.add(from);
    from.on("error", () => to.destroy()).on("close", () => sockets.delete(from)).pipe(to);
  }
  if (link.down) link.cut();
});
await once(relay.listen(0, "127.0.0.1"), "listening");

export const link = {
  down: false,
  cut() {
    this.down = true;
    for (const socket of sockets) socket.destroy();
  },
};

export async function finish() {
  await browser.close();
  await agent.close();
  link.cut();
  relay.close();
}

/** Calls a tool, and returns its text. */
export async function call(name, args) {
  return (await agent.callTool({ name, arguments: args })).content[0].text;
}

/**
 * Opens a page for the length of a test. The test fails if the page throws, breaks
 * its Content-Security-Policy, sends a Referer or fetches from elsewhere.
 */
export async function open(t, path = "/", options = {}) {
  const url = new URL(path, `http://127.0.0.1:${relay.address().port}`);
  url.search = new URL(PAGE).search;
  const context = await browser.newContext({
    viewport: { width: 1280, height: 760 },
    colorScheme: "dark",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => {
    if (request.headers().referer || !request.url().startsWith(url.origin)) faults.push(`request for ${request.url()}`);
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url.href);
  // One of these shows once the first state has arrived, which is a moment after "Live".
  await page.locator("[data-link=live] :is(#view, #empty):visible").waitFor();
  return page;
}

/** Waits until what read returns matches a pattern, and returns that. */
export async function eventually(read, pattern) {
  const deadline = Date.now() + PATIENCE;
  let text = await read();
  while (!pattern.test(text) && Date.now() < deadline) {
    await sleep(50);
    text = await read();
  }
  assert.match(text, pattern);
  return text;
}

/** Returns the rows that are in view. */
export async function rows(page) {
  const lines = await page.locator(".xterm-rows > div").allTextContents();
  return lines.map((line) => line.replaceAll("\u00a0", " ").trimEnd()).join("\n");
}

export const shows = (page, pattern) => eventually(() => rows(page), pattern);
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

/** Presses Copy, and returns what it copied. */
export async function copy(page) {
  await page.evaluate(() => navigator.clipboard.writeText(""));
  await page.getByRole("button", { name: "Copy" }).click();
  return eventually(() => clipboard(page), /[^]/); // An empty terminal gives a newline.
}

export async function screenshot(page, name) {
  if (!SCREENSHOTS) return;
  await sleep(400);
  await page.screenshot({ path: `${SCREENSHOTS}/${name}.png`, animations: "disabled" });
}
