// The recap, a host's reports, and its roles.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { enroll } from "./support/agent.js";
import { button, scene, shows, submit } from "./support/scene.js";

const motd = (text, keys = {}) => {
  const files = [{ path: "/etc/motd", contents: { inline: text } }];
  return { butane: JSON.stringify({ variant: "fcos", version: "1.4.0", storage: { files } }), ...keys };
};

scene("drift and a rollback lead the recap, and a diff stays text", async ({ server, page }) => {
  await page.goto("/reports");
  await shows(page, "#no-hosts", "No reports");
  await server.apply({ roles: { motd: motd("welcome\n") } });
  await server.addHost("idle");
  const agent = await enroll(server, "node01", { roles: ["motd"], drift: "report" });
  agent.run();
  await writeFile(join(agent.root, "etc/motd"), "<img src=x onerror=alert(1)>\n");
  agent.run();
  await shows(page, "#rows tbody tr:first-child", /node01[^]*drifted[^]*1 skipped/);
  await submit(page, page.locator("#tally-unmanaged"));
  assert.deepEqual(await page.locator("#rows tbody a").allTextContents(), ["idle"]);

  await page.goto("/hosts/node01/reports");
  await shows(page, ".diff .removed", "-<img src=x onerror=alert(1)>");
  await shows(page, ".diff .added", "+welcome");

  const check = { command: "echo not ready; false", seconds: 1 };
  await server.apply({ roles: { motd: motd("other\n", { check }) } });
  assert.throws(agent.run);
  await page.goto("/hosts/node01");
  await shows(page, "#roles", /motd[^]*rolled back/);
  await submit(page, button(page, "Try again"));
  await shows(page, "#notice", "Asked the agent of node01 for a run");
  await page.goto("/hosts/idle");
  assert.ok(await button(page, "Run now").isDisabled());
});

scene("the confirmation names the disks that roles may write", async ({ server, page }) => {
  const butane = "variant: fcos\nversion: 1.4.0\nstorage: {disks: [{device: /dev/sdb}]}";
  await server.apply({ roles: { disks: { butane, stage: "bootstrap" } } });
  await server.addHost("node01", { roles: ["disks"] });
  await page.goto("/hosts/node01");
  await button(page, "Provision").click();
  await shows(page, "#provision", /by its roles \/dev\/sdb[^]*Required: its roles/);
});

scene("a host that waits says for whom", async ({ server, page }) => {
  await server.apply({ roles: { db: { check: "echo '<b>db2</b> does not answer'; exit 75" } } });
  (await enroll(server, "db1", { roles: ["db"] })).run();
  await page.goto("/hosts/db1");
  await shows(page, "#roles", /waiting[^]*<b>db2<\/b> does not answer/);
  await page.goto("/reports");
  await shows(page, "#rows tbody tr:first-child", /db1[^]*waiting/);
});
