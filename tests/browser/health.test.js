// The Health page, and the health and the parts on the host page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { startBmc } from "./support/bmc.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

const MARKUP = "<img src=x onerror=alert(1)>";

async function openHealth({ t, server, page }) {
  const bmc = await startBmc(t, { hardware: true });
  await server.addHost("node01", { bmc: bmc.login });
  await page.goto("/hosts/node01");
  await submit(page, page.getByRole("link", { name: "Sensors and event log" }));
  return bmc;
}

/** Adds "PSU 2 has failed" to the event log, behind Lariat's back. */
function logFailures(bmc, times) {
  const { hostname, port } = new URL(bmc.login.url);
  const login = ["-I", "lanplus", "-C", "3", "-H", hostname, "-p", port, "-U", "admin", "-E"];
  const entry = "raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 8 9 0x6f 1 0xff 0xff".split(" ");
  const env = { PATH: process.env.PATH, IPMI_PASSWORD: bmc.login.password };
  for (let time = 0; time < times; time++) execFileSync("ipmitool", [...login, ...entry], { env });
}

scene("the worst sensors come first, and the light and the reset reach the BMC", async (stage) => {
  const { page } = stage;
  const bmc = await openHealth(stage);
  await shows(page, "#sensors header", /2 critical, 1 warning, \d+ ok, 1 unavailable/);
  await shows(page, "#sensors tbody tr:first-child", /CPU Temp[^]*91 °C[^]*below 75 °C[^]*critical/);

  await submit(page, button(page, "Light on"));
  await shows(page, "#notice", "The identify light of node01 is on.");
  await confirm(page, "Reset BMC");
  await shows(page, ".timeline", "Asked the BMC to restart");
  await submit(page, button(page, "Light off"));
  await shows(page, ".timeline", "Switched the identify light off");
  assert.equal((await bmc.actions()).filter((action) => action.startsWith("identify")).length, 2);
});

scene(
  "an entry that came after the page was read keeps the log from being cleared",
  async (stage) => {
    const { page } = stage;
    const bmc = await openHealth(stage);
    await shows(page, "#event-log", /3 entries, 15% full[^]*PSU 2[^]*CPU Temp/);
    logFailures(bmc, 17);
    await confirm(page, "Clear", "Clear the log");
    await shows(page, "#notice", "has changed since it was read");
    await shows(page, "#log-full", "stop at POST");
    await confirm(page, "Clear", "Clear the log");
    await shows(page, "#notice", "Cleared 20 entries");
    assert.ok(await button(page, "Clear").isDisabled());
  },
  { javaScriptEnabled: false },
);

scene("without a BMC, the buttons stay and say why they do nothing", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01");
  assert.ok(await button(page, "Light on").isDisabled());
  await shows(page, "#health", "need a login on its BMC");
  await page.goto("/hosts/node01/health");
  await shows(page, "#no-answer", "node01 has no BMC");
  assert.ok(await button(page, "Reset BMC").isDisabled());
});

scene("a missing part shows by itself, and stays until it is acknowledged", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01");
  // The server's own tests have an agent's facts make this row.
  const part = { kind: "disk", serial: "S45NNA0M", description: MARKUP };
  const body = JSON.stringify({ parts: [{ part, state: { missing_since: new Date() } }] });
  const insert = `INSERT INTO parts SELECT id, '${body}' FROM hosts`;
  execFileSync("sqlite3", ["-cmd", ".timeout 20000", join(server.dir, "lariat.db"), insert]);
  await shows(page, "#missing-parts", `disk S45NNA0M (${MARKUP})`);
  await submit(page, button(page, "Acknowledge"));
  await shows(page, ".timeline", "Acknowledged as gone: disk S45NNA0M");
  assert.equal(await page.locator("#missing-parts").count(), 0);
});

scene("the facts show DIMMs, switch ports and the BMC, as text", async ({ server, page }) => {
  const [mac] = (await server.addHost("node01")).macs;
  const facts = {
    dimms: [{ locator: "A1", size_bytes: 2 ** 34, part_number: MARKUP }],
    networking: { interfaces: { eno1: { mac } } },
    lldp: { eno1: { system_name: MARKUP, port_id: "Gi1/0/7", vlan: 20 } },
    ipmi_ipaddress: "192.0.2.9",
  };
  await server.api("POST", "/api/hosts/facts", { name: "node01", facts });
  await page.goto("/hosts/node01");
  await shows(page, "#hardware", `to ${MARKUP} port Gi1/0/7, VLAN 20`);
  await shows(page, "#hardware", "192.0.2.9");
  await page.getByText("1 fitted").click();
  await shows(page, "#dimms p", `A1 16 GiB ${MARKUP}`);
});
