// A machine that nobody has declared: it boots and reports as iPXE and the agent would.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { ask, enrollLive } from "./live.js";
import { eventually } from "./server.js";

/** Strangers call from loopback addresses, so those are the pool. */
export function turnDiscoveryOn(server) {
  const pool = "127.0.9.1-127.0.9.99";
  const dock = { purpose: "private", cidr: "127.0.9.0/24", dhcp: "serve", pool, discovery: true };
  return server.apply({ subnets: { dock } });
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

  const call = await enrollLive(server, mac);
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
