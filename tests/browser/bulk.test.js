// One action for the hosts that are ticked in the list.

import assert from "node:assert/strict";

import { startBmc } from "./support/bmc.js";
import { button, scene, shows, submit } from "./support/scene.js";

async function choose(page, action, ...names) {
  await page.goto("/hosts");
  for (const name of names) await page.getByRole("checkbox", { name }).check();
  await submit(page, button(page, action));
}

const states = async (server) => (await server.api("GET", "/v1/hosts")).items.map((host) => host.state);

scene("provisioning names each disk, and leaves out a host that it must not write", async ({ server, page }) => {
  for (const name of ["node01", "node02", "node03"]) await server.addHost(name);
  await server.addHost("node04", { protected: true });
  await choose(page, "Provision");
  await shows(page, "#notice", "Tick at least one host");

  await choose(page, "Provision", "node01", "node03", "node04");
  await shows(page, "tbody", /node01[^]*its only eligible disk[^]*node03/);
  await shows(page, "#left-out", "node04 is protected");
  await submit(page, button(page, "Provision: 2 hosts"));
  await shows(page, "#notice", "Opened a build on 2 hosts");
  assert.deepEqual(await states(server), ["building", "ready", "building", "ready"]);
});

scene("no build opens if one disk has changed since it was shown", async ({ server, page }) => {
  await server.addHost("node01");
  const { macs } = await server.addHost("node02");
  await choose(page, "Provision", "All 2");
  await server.addHost("node02", { macs, disk: { serial: "OTHER" } });
  await server.addHost("node03");
  assert.ok((await submit(page, button(page, "Provision: 2 hosts"))) >= 400);
  await shows(page, "#refusal", "node02 has had its machine or disk changed");
  await shows(page, "tbody", "OTHER");
  assert.deepEqual(await states(server), ["ready", "ready", "ready"]);
});

scene("all that a search finds move to another group", async ({ server, page }) => {
  await server.apply({ groups: { databases: { image: "fcos", subnets: ["private"] } } });
  for (const name of ["db01", "db02", "web01"]) await server.addHost(name);
  await page.goto("/hosts?q=db0");
  await page.getByRole("checkbox", { name: "All 2" }).check();
  await submit(page, button(page, "Change group"));
  await page.getByLabel("New group").selectOption("databases");
  await submit(page, button(page, "Change group: 2 hosts"));
  const groups = (await server.api("GET", "/v1/hosts")).items.map((host) => host.group);
  assert.deepEqual(groups, ["databases", "databases", "workers"]);
});

scene("power and a reinstall in steps reach the hosts that have a BMC", async ({ t, server, page }) => {
  const bmc = await startBmc(t);
  await server.addHost("node01", { bmc: bmc.login });
  await server.addHost("node02");
  await choose(page, "Power on", "All 2");
  await shows(page, "#left-out", "node02 has no BMC login");
  await server.addHost("node01", { bmc: bmc.login });
  await submit(page, button(page, "Power on: 1 host"));
  await shows(page, "#refusal", "node01 has had its machine or disk changed since you confirmed");
  assert.deepEqual(await bmc.actions(), []);
  await submit(page, button(page, "Power on: 1 host"));
  await shows(page, "#host-1", /\bon/);

  await choose(page, "Reinstall in steps", "node01");
  await page.getByLabel("Steps").fill("50%, 20%");
  await submit(page, button(page, "Reinstall in steps: 1 host"));
  await shows(page, "#refusal", "they must rise");
  assert.equal(await page.getByLabel("Steps").inputValue(), "50%, 20%");
  await page.getByLabel("Steps").fill("50%");
  await submit(page, button(page, "Reinstall in steps: 1 host"));
  await shows(page, "h1", "Rollout 1");
});
