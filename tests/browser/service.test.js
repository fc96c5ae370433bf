import assert from "node:assert/strict";

import { button, confirm, scene, shows, submit } from "./support/scene.js";

const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBjFSk4B0vVLbJ1sZfYKxXqLRc0cEoVfJqE6vXWc0lqn ops";

scene("an action that is unavailable stays visible and says why", async ({ server, page }) => {
  await server.addHost("node01", { protected: true });
  await page.goto("/hosts/node01");
  for (const [action, why] of [
    ["Rescue", "no ssh_keys"],
    ["Wipe", "is protected"],
    ["Retire", "is protected"],
  ]) {
    assert.ok(await button(page, action).isDisabled());
    await shows(page, `#about-${action.toLowerCase()}`, why);
  }
  assert.ok(await button(page, "Replace").isEnabled());
});

scene(
  "without a script, a rescue is opened and says how to log in",
  async ({ server, page }) => {
    await server.addHost("node01", { ssh_keys: [KEY] });
    await page.goto("/hosts/node01");
    await confirm(page, "Rescue", "Rescue node01");
    await shows(page, "#notice", "ssh core@198.51.100.");
    await shows(page, "#about-retire", "is in a rescue");
  },
  { javaScriptEnabled: false },
);

scene("a wipe is of the disks that are ticked, and none is at first", async ({ server, page }) => {
  await server.addHost("node01");
  const disk = (serial) => ({ serial, size_bytes: 480e9 });
  const disks = { sda: disk("S1"), sdb: disk('"><b>S2'), sdc: disk("S3"), sdd: disk(null) };
  await server.api("POST", "/api/hosts/facts", { name: "node01", facts: { disks } });
  await page.goto("/hosts/node01");
  await confirm(page, "Wipe", "Wipe the ticked disks");
  await shows(page, "#notice", "name 1 to 256 disks");

  await button(page, "Wipe").click();
  await shows(page, "dialog[open]", /\/dev\/sdd.*cannot be wiped/);
  for (const label of [/S2/, /S3/, /Quick/]) await page.getByLabel(label).check();
  await submit(page, button(page, "Wipe the ticked disks"));
  await shows(page, ".timeline", 'Confirmed a quick wipe of "><b>S2, S3');
  assert.equal((await server.host("node01")).state, "wiping");
});

scene("a board is replaced, and the host is then retired", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01");
  for (const [macs, notice] of [
    ["02:00:00:00:00:0g", "MAC"],
    ["02:00:00:00:00:07\n02:00:00:00:00:08", "inventory file"],
  ]) {
    await button(page, "Replace").click();
    await page.getByLabel("MAC addresses").fill(macs);
    await submit(page, button(page, "Replace hardware"));
    await shows(page, "#notice", notice);
  }
  assert.deepEqual((await server.host("node01")).macs, ["02:00:00:00:00:07", "02:00:00:00:00:08"]);

  await button(page, "Retire").click();
  await button(page, "Retire node01").click();
  assert.equal(await page.locator("[name=already_off]:invalid").count(), 1);
  await page.getByLabel("I know that the machine is off").check();
  await submit(page, button(page, "Retire node01"));
  await shows(page, "#notice", "Retired node01");
  assert.deepEqual(await server.hostNames(), []);
});
