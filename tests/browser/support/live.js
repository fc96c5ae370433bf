// What the agent in a machine's live system says to the server, with no machine behind it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";

export async function ask(url, options, body) {
  const response = await new Promise((resolve, reject) => {
    const request = (url.startsWith("https") ? https : http).request(url, options, resolve);
    request.on("error", reject).end(body && JSON.stringify(body));
  });
  const reply = await text(response);
  assert.ok(response.statusCode < 300, reply);
  return reply;
}

/** Fetches its Ignition config and enrolls. Gives the function that calls the agent's routes. */
export async function enrollLive(server, mac) {
  const { storage } = JSON.parse(await ask(`${server.url}/boot/ignition/${mac}`, {}));
  const { source } = storage.files.find((file) => file.path.endsWith("agent.json")).contents;
  const { token } = JSON.parse(decodeURIComponent(source.replace("data:,", "")));
  const keyFile = join(server.dir, `${mac}.key`);
  const request = "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node -keyout";
  const csr = String(execFileSync("openssl", [...request.split(" "), keyFile], { stdio: "pipe" }));
  const tls = { method: "POST", ca: await readFile(join(server.dir, "ca.pem")) };
  const call = async (route, body) => ask(`${await server.tlsUrl()}/agent/v1/${route}`, tls, body);
  tls.cert = JSON.parse(await call("enroll", { token, csr })).certificate;
  tls.key = await readFile(keyFile);
  return call;
}

/** Takes a host whose build waits for a boot as far as the order to install. */
export async function bootLive(server, host, facts = { kernel: "Linux" }) {
  await server.boot(host);
  const call = await enrollLive(server, host.macs[0]);
  await call("facts", { facts });
  const { order } = JSON.parse(await call("check-in", { stage: "bootstrap" }));
  assert.equal(order.type, "install");
  return call;
}

export async function install(server, host, facts) {
  const call = await bootLive(server, host, facts);
  const disk = { path: "/dev/sda", serial: "DISK1", size: 480e9 };
  await call("leave", { identity: { macs: host.macs }, disk });
  await call("report", { result: "installed" });
}
