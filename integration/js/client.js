// Takes an official TypeScript client through a short job. clients_test.go gives
// the package and the protocol era as arguments, and the server in the environment.

import assert from "node:assert/strict";

const [library, era] = process.argv.slice(2);
const { BEARER, MCP_URL, SERVER } = process.env;

const modules = {
  sdk: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  client: ["client", "client/stdio"],
}[library];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } =
  Object.assign({}, ...await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`))));

const transport = MCP_URL
  ? new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit: { headers: { Authorization: `Bearer ${BEARER}` } } })
  : new StdioClientTransport(JSON.parse(SERVER));
const client = new Client({ name: "test", version: "1" }, era === "modern" ? { versionNegotiation: { mode: "auto" } } : {});
const errors = [];
client.onerror = (error) => errors.push(error.message);
await client.connect(transport);
if (library === "client") assert.equal(client.getNegotiatedProtocolVersion(), era === "modern" ? "2026-07-28" : "2025-11-25");

async function call(name, args, options) {
  const request = { name, arguments: args };
  const result = await (library === "sdk" ? client.callTool(request, undefined, options) : client.callTool(request, options));
  return `${result.isError ? "error: " : ""}${result.content[0].text}`;
}
const exec = (command, options) => call("ssh_exec", { host: "web1", command }, options);

const { tools } = await client.listTools();
assert.ok(tools.some((tool) => tool.name === "ssh_exec"));
assert.match(await exec("echo out; echo err >&2; exit 3"), /^exit 3.*\nout\n\[stderr\]\nerr/);
assert.match(await call("ssh_exec", { host: "web1", commando: "true" }), /^error: .*commando/);

const name = `${library}-${era}-${process.pid}`;
await call("ssh_connect", { name, host: "web1" });
await call("ssh_exec", { session: name, command: "word=grüße" });
assert.match(await call("ssh_exec", { session: name, command: "echo $word" }), /^exit 0.*\ngrüße/);

const abort = new AbortController();
const cancelled = assert.rejects(exec(`echo $$ >${name}.pid; sleep 603`, { signal: abort.signal }));
assert.match(await exec(`until [ -s ${name}.pid ]; do sleep 0.05; done`), /^exit 0/);
abort.abort();
await cancelled;
assert.match(await exec(`while kill -0 "$(cat ${name}.pid)" 2>/dev/null; do sleep 0.05; done`), /^exit 0/);

assert.deepEqual(errors, []);
await client.close();
