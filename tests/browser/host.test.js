import assert from "node:assert/strict";

import { startBmc } from "./support/bmc.js";
import { navigationsOf } from "./support/chromium.js";
import { startMirror } from "./support/mirror.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

scene("a build is followed to its failure without a reload", async ({ server, page }) => {
  const host = await server.addHost("node01");
  await page.goto("/hosts/node01");
  await button(page, "Provision").click();
  await shows(page, "dialog[open]", /node01[^]*its only eligible disk/);
  await submit(page, button(page, "Provision node01"));
  await shows(page, "#notice", "It has no BMC");

  const navigations = navigationsOf(page);
  await shows(page, "#progress", /waiting for a network boot.*times out in [34] h/);
  await server.boot(host);
  await shows(page, "[aria-current=step]", "Kernel");
  await server.boot(host, 3);
  await shows(page, "[data-state]", "failed");
  await shows(page, "#failure", /starting the live system[^]*3 times[^]*provision again/);
  await shows(page, ".timeline .trouble", "Failed while");
  assert.ok(await button(page, "Provision").isEnabled());
  assert.equal(await page.locator("#notice").count(), 0);
  assert.deepEqual(navigations, []);
});

scene(
  "without a script, a build can still be opened and cancelled",
  async ({ server, page }) => {
    await server.addHost("node01");
    await page.goto("/hosts/node01");
    await confirm(page, "Provision", "Provision node01");
    assert.ok(await button(page, "Provision").isDisabled());
    await confirm(page, "Cancel build");
    await shows(page, "#notice", "nothing was written");
    assert.equal((await server.host("node01")).build.outcome, "cancelled");
  },
  { javaScriptEnabled: false },
);

scene("an installed machine is provisioned only with consent to erase", async ({ server, page }) => {
  await server.addHost("node01", { installed: true, disk: { serial: "S3Z9NB0K" } });
  await page.goto("/hosts/node01");
  await button(page, "Provision").click();
  await shows(page, "dialog[open]", "serial: S3Z9NB0K");
  await button(page, "Provision node01").click();
  assert.equal(await page.locator("[name=erase]:invalid").count(), 1);
  assert.equal((await server.host("node01")).state, "built");

  await page.getByLabel("Erase").check();
  await submit(page, button(page, "Provision node01"));
  await shows(page, ".timeline", "allowed to erase");
});

scene("a custom installer is confirmed as choosing its disk, and leaves a version", async ({ server, page }) => {
  const { kernel, initramfs } = await server.api("GET", "/v1/images/fcos");
  const installer_args = ["url={{ unattended.answer_url }}"];
  await server.apply({ images: { debian: { family: "custom", kernel, initramfs, installer_args, answer: "d-i" } } });
  const host = await server.addHost("node01", { image: "debian" });
  await page.goto("/hosts/node01");
  await button(page, "Provision").click();
  await shows(page, "dialog[open]", /the installer chooses the disk itself[^]*cannot check that the disk is blank/);
  await submit(page, button(page, "Provision node01"));
  await shows(page, "[aria-current=step]", "DHCP");

  const script = await (await fetch(`${server.url}/boot/ipxe/${host.macs[0]}`)).text();
  await shows(page, "[aria-current=step]", "Kernel");
  await fetch(`${server.url}/unattended/built${script.match(/\?token=\w+/)?.[0]}`);
  await shows(page, "#progress", "runs no agent");
  assert.equal(await page.locator(".steps li:not(.done)").count(), 0);
  await page.getByRole("link", { name: (await server.host("node01")).built_from.version }).click();
  await shows(page, "tbody", "node01");
});

scene("what is unavailable stays visible and says why", async ({ server, page }) => {
  await server.addHost("node01", { protected: true });
  await page.goto("/hosts/node01");
  for (const name of ["Provision", "Delete", "On", "Cycle"]) {
    assert.ok(await button(page, name).isDisabled(), name);
  }
  await shows(page, "#why-not", "protected");
  await shows(page, "#why-no-power", "no BMC");
});

scene("a build that waits for its image shows the pull", async ({ t, server, page }) => {
  const mirror = await startMirror(t);
  await server.apply({ images: { stable: mirror.image } });
  await server.addHost("node01", { image: "stable" });
  await page.goto("/hosts/node01");
  await confirm(page, "Provision", "Provision node01");
  await shows(page, "#notice", "its pull has started");
  await shows(page, "#pull", /rootfs: .* of 2\.0 MB/);
  mirror.finish();
  await shows(page, "[aria-current=step]", "DHCP");
});

scene("power is read by itself, and cutting it asks first", async ({ t, server, page }) => {
  const bmc = await startBmc(t);
  await server.addHost("node01", { bmc: bmc.login });
  await page.goto("/hosts/node01");
  await shows(page, "[data-power]", /^off$/);
  await submit(page, button(page, "On"));
  await shows(page, "[data-power]", /^on$/);

  await button(page, "Off").click();
  await page.keyboard.press("Escape");
  await confirm(page, "Cycle", "Power cycle");
  await submit(page, button(page, "Soft off"));
  await confirm(page, "Off", "Power off");
  await submit(page, button(page, "Refresh"));
  await shows(page, "#notice", "is off");
  assert.deepEqual(await bmc.actions(), ["power 1", "power 0", "power 1", "shutdown 1", "power 0"]);
});

scene("a BMC's refusal is named", async ({ t, server, page }) => {
  const bmc = await startBmc(t);
  await server.addHost("node01", { bmc: { ...bmc.login, password: "wrong" } });
  await page.goto("/hosts/node01");
  await shows(page, ".timeline .trouble", "password");
  await submit(page, button(page, "On"));
  await shows(page, "#notice.danger", "password");
});

scene("markup from machines and users stays text", async ({ server, page }) => {
  const markup = "</pre><img src=x id=injected>`<b id=injected>`";
  await server.addHost("node01", { params: { [markup]: markup }, disk: { model: markup } });
  const facts = { manufacturer: markup, serialnumber: markup, disks: { [markup]: { model: markup } } };
  await page.goto("/hosts/node01");
  await server.api("POST", "/api/hosts/facts", { name: "node01", facts });
  await shows(page, "#hardware", markup);
  assert.equal(await page.locator("#injected").count(), 0);

  const search = `/?${new URLSearchParams({ q: `"${markup}` })}`;
  for (const path of ["/hosts/node01", "/hosts/node01/edit", search]) {
    const response = await page.goto(path);
    assert.match(await response.text(), /(&lt;|&#60;)img src=x/, path);
    assert.equal(await page.locator("#injected").count(), 0, path);
  }
});

scene("an update leaves a dialog, a selection and open facts alone", async ({ server, page }) => {
  const host = await server.addHost("node01");
  await server.api("POST", "/api/hosts/facts", { name: "node01", facts: { rack: "a1" } });
  await page.goto("/hosts/node01");
  await page.getByText("Raw facts").click();
  await page.getByText("Inventory: added host").selectText();
  await server.provision("node01");
  await shows(page, "[data-state]", "building");
  assert.match(await page.evaluate(() => String(getSelection())), /^Inventory: added host node01/);

  await button(page, "Cancel build").click();
  await server.boot(host, 4);
  await shows(page, "[data-state]", "failed");
  assert.equal(await page.textContent("dialog[open] :focus"), "Keep building");
  await shows(page, "details[open]", '"rack": "a1"');
});

scene("the page outlives a restart of the server", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01");
  const navigations = navigationsOf(page);
  // Chromium fetches the tab's icon after the page has loaded, and would complain of losing it.
  await page.waitForResponse(/\/fragments\//);
  await server.kill();
  await shows(page, "#connection", "does not answer");
  await server.run();
  await server.provision("node01");
  await shows(page, "[data-state]", "building");
  assert.ok(await page.isHidden("#connection"));
  assert.deepEqual(navigations, []);
});

scene(
  "an address copies with a click",
  async ({ server, page }) => {
    const address = (await server.addHost("node01")).addresses.private;
    await page.goto("/hosts/node01");
    await button(page, address).click();
    await shows(page, ".toast", "Copied");
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), address);
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);
