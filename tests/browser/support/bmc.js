// OpenIPMI's simulator on loopback, set up as for the IPMI crate's own tests.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFile, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { eventually } from "./server.js";

const SETUP = new URL("../../../ipmi/tests/bmc/support/", import.meta.url);
// ipmi_sim changes only the first 16 bytes of a password, so a longer one cannot be rotated.
const PASSWORD = "s3cret-of-bmc";

async function freePort() {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  const { port } = socket.address();
  await once(socket.close(), "close");
  return port;
}

/**
 * Gives the host's `bmc` key, and what has been done to the machine, which starts off.
 * `hardware` gives it sensors and an event log.
 */
export async function startBmc(t, { hardware = false } = {}) {
  const dir = await mkdtemp(join(tmpdir(), "lariat-bmc-"));
  const values = { IP: "127.0.0.1", PORT: await freePort(), DIR: dir, PASSWORD };
  for (const name of ["lan.conf", "sim.emu", "chassis.sh"]) {
    const text = await readFile(new URL(name, SETUP), "utf8");
    await writeFile(
      join(dir, name),
      text.replace(/@([A-Z]+)@/g, (_, key) => values[key]),
    );
  }
  if (hardware) {
    await appendFile(join(dir, "sim.emu"), await readFile(new URL("../health/hardware.emu", SETUP)));
  }
  await writeFile(join(dir, "power"), "0");
  await writeFile(join(dir, "actions"), "");

  const args = ["-n", "-c", "lan.conf", "-f", "sim.emu", "-s", "."];
  const simulator = spawn("ipmi_sim", args, { cwd: dir, stdio: "ignore" });
  t.after(async () => {
    if (simulator.pid && simulator.kill("SIGKILL")) await once(simulator, "exit");
    await rm(dir, { recursive: true });
  });
  await once(simulator, "spawn").catch(() => assert.fail("install the package openipmi"));
  const socket = `0100007F:${values.PORT.toString(16).toUpperCase().padStart(4, "0")}`;
  await eventually("ipmi_sim", async () => (await readFile("/proc/net/udp", "utf8")).includes(socket));

  return {
    login: { url: `ipmi://127.0.0.1:${values.PORT}`, username: "admin", password: PASSWORD },
    actions: async () => (await readFile(join(dir, "actions"), "utf8")).split("\n").slice(0, -1),
  };
}
