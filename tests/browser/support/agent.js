// The real agent, under a folder of its own.

import { readFile } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { join } from "node:path";

/** Adds a host with this machine's MAC, and enrolls it. `run()` throws if the run fails. */
export async function enroll(server, name, keys) {
  const nic = Object.values(networkInterfaces()).flat().find((found) => !found.internal);
  await server.addHost(name, { ...keys, macs: [nic.mac] });
  const { command } = await server.api("POST", `/v1/hosts/${name}/enroll`);
  const invitation = {
    token: command.match(/then echo (\w+)/)[1],
    servers: [new URL(await server.tlsUrl()).host],
    ca: await readFile(join(server.dir, "ca.pem"), "utf8"),
  };
  const root = join(server.dir, name);
  server.lariat(["agent", "--join", "--root", root], JSON.stringify(invitation));
  return { root, run: () => server.lariat(["agent", "--once", "--root", root]) };
}
