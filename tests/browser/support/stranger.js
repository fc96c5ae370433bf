// A machine that nobody has declared: it boots and reports as iPXE and the agent would.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { eventually } from "./server.js";

/** Strangers call from loopback addresses, so those are the pool. */
export function turnDiscoveryOn(server) {
  const pool = "127.0.9.1-127.0.9.99";
  const dock = { purpose: "private", cidr: "127.0.9.0/24", dhcp: "serve", pool, discovery: true };
  return server.apply({ subnets: { dock } });
}

async function ask(url, options, body) {
  const response = await new Promise((resolve, reject) => {
    const request = (url.startsWith("https") ? https : http).request(url, options, resolve);
    request.on("error", reject).end(body && JSON.stringify(body));
  });
  const reply = await text(response);
  assert.ok(response.statusCode < 300, reply);
  return reply;
}

/** Gives its name. Without `model` it goes no further than its boot script. */
export async function arrive(server, number, { model, inUse = [] } = {}) {
  const mac = `02:00:00:00:09:${number.toString(16).padStart(2, "0")}`;
  const [name, localAddress] = [`mac${mac.replaceAll(":", "")}`, `127.0.9.${number}`];
  // DHCP needs root, so the lease is put where the server would have put it.
  const lease = `('${localAddress}', '${mac}', 'pool', ${Date.now() + 3_600_000})`;
  const insert = `INSERT INTO leases (address, mac, kind, expires_at) VALUES ${lease}`;
  execFileSync("sqlite3", ["-cmd", ".timeout 20000", join(server.dir, "lariat.db"), insert]);
  const script = () => ask(`${server.url}/boot/ipxe/${mac}`, { localAddress });
  await eventually("the live system", async () => (await script()).includes("\nkernel "));
  if (!model) return name;

  const { storage } = JSON.parse(await ask(`${server.url}/boot/ignition/${mac}`, {}));
  const { source } = storage.files.find((file) => file.path.endsWith("agent.json")).contents;
  const { token } = JSON.parse(decodeURIComponent(source.replace("data:,", "")));
  const keyFile = join(server.dir, `${name}.key`);
  const request = "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node -keyout";
  const csr = String(execFileSync("openssl", [...request.split(" "), keyFile], { stdio: "pipe" }));
  const tls = { method: "POST", ca: await readFile(join(server.dir, "ca.pem")) };
  const call = async (route, body) => ask(`${await server.tlsUrl()}/agent/v1/${route}`, tls, body);
  tls.cert = JSON.parse(await call("enroll", { token, csr })).certificate;
  tls.key = await readFile(keyFile);

  const facts = {
    dmi: { manufacturer: "Acme", product: { name: model, serial_number: `SN00${number}` } },
    processors: { count: 48 },
    memory: { system: { total_bytes: 2 ** 37 } },
    disks: { sda: { serial: `DISK${number}`, size_bytes: 480e9 } },
    networking: { interfaces: { eno1: { mac } } },
    lldp: { eno1: { system_name: "sw-a1", port_id: `Gi1/0/${number}` } },
  };
  await call("facts", { facts });
  await call("survey", { identity: { macs: [mac] }, disks_in_use: inUse });
  await call("check-in", { stage: "bootstrap" });
  return name;
}
