// OpenIPMI's simulator, with a serial port that leads to the test.

import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFile, cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

const SETUP = new URL("../../../ipmi/tests/bmc/support/", import.meta.url);
const PASSWORD = "s3cret-of-the-bmc";

/** Gives the host's `bmc` key, `print(text)` as the machine would, and all that has been typed. */
export async function startSerial(t) {
  const [listener, probe] = [createServer().listen(0, "127.0.0.1"), createSocket("udp4").bind(0, "127.0.0.1")];
  await Promise.all([once(listener, "listening"), once(probe, "listening")]);
  const dir = await mkdtemp(join(tmpdir(), "lariat-serial-"));
  const values = { IP: "127.0.0.1", PORT: probe.address().port, DIR: dir, PASSWORD };
  await once(probe.close(), "close");

  await cp(SETUP, dir, { recursive: true });
  const lan = join(dir, "lan.conf");
  await writeFile(lan, (await readFile(lan, "utf8")).replace(/@([A-Z]+)@/g, (_, key) => values[key]));
  await appendFile(lan, `sol "tcp:127.0.0.1:${listener.address().port}" 115200\n`);
  await writeFile(join(dir, "power"), "0");
  const simulator = spawn("ipmi_sim", ["-n", "-c", lan, "-f", "sim.emu", "-s", "."], { cwd: dir, stdio: "ignore" });
  t.after(async () => {
    listener.close();
    if (simulator.pid && simulator.kill("SIGKILL")) await once(simulator, "exit");
    await rm(dir, { recursive: true });
  });

  const [socket] = await once(listener, "connection");
  let typed = "";
  socket.on("data", (keys) => (typed += keys.toString("latin1")));
  // The simulator's end may come as a reset.
  socket.on("error", () => {});
  return {
    login: { url: `ipmi://127.0.0.1:${values.PORT}`, username: "admin", password: PASSWORD },
    print: (text) => socket.write(text),
    typed: () => typed,
  };
}
