// The front page, and the guide that stands there while the server is empty.

import assert from "node:assert/strict";

import { bootLive, install } from "./support/live.js";
import { startMirror } from "./support/mirror.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

const link = (page, name) => page.getByRole("link", { name, exact: true });

scene(
  "the guide leads from an empty server to a built machine",
  async ({ t, server, page }) => {
    const mirror = await startMirror(t);
    mirror.finish();
    const follow = async (step, target) => {
      await shows(page, "[aria-current=step]", step);
      await submit(page, target);
    };

    await follow("Declare the network", page.getByRole("link", { name: /^Use / }).first());
    assert.match(await page.inputValue("#cidr"), /\/\d+$/);
    await page.fill("#cidr", "198.51.100.0/24");
    await submit(page, button(page, "Save"));
    assert.notEqual((await server.api("GET", "/v1/subnets/private")).dhcp, "serve");

    await follow("Choose what to install", link(page, "Add an image"));
    await page.fill("#mirror", mirror.image.mirror);
    await submit(page, button(page, "Save"));
    await follow("Make a group", link(page, "Add a group"));
    await submit(page, button(page, "Save"));

    await follow("Add the machine", link(page, "Add a host"));
    await page.fill("#name", "node01");
    await page.fill("#macs", "02:00:00:00:00:01");
    await submit(page, button(page, "Add host"));
    await submit(page, link(page, "Overview"));
    await submit(page, link(page, "Go on with the guide"));
    await follow("Provision it", link(page, "Open node01"));
    await confirm(page, "Provision", "Provision node01");
    await shows(page, "#progress", "waiting for a network boot");
    await install(server, await server.host("node01"));
    await shows(page, "[data-state]", "built");
    await page.goto("/welcome");
    assert.equal(await page.locator(".guide > .done").count(), 5);
  },
  { furnished: false },
);

scene("a failed build leads the overview, and its page says why", async ({ server, page }) => {
  const markup = "<img src=x onerror=alert(1)>";
  const hosts = [];
  for (const name of ["node01", "node02", "node03"]) {
    hosts.push(await server.addHost(name));
    await server.provision(name);
  }
  await page.goto("/");
  await install(server, hosts[0], { dmi: { product: { name: markup } } });
  const call = await bootLive(server, hosts[1]);
  const cause = `no disk matches ${markup}\u001b[2J`;
  await call("report", { result: "failed", cause, remedy: "name another", of_the_disks: true });

  await shows(page, "#attention li", /node02[^]*no disk matches <img/);
  await shows(page, "#in-progress li", /node03[^]*waiting for a network boot/);
  await shows(page, "#subnet-use", /private\s*3 of 25/);
  assert.equal(await page.locator(".chart rect").count(), 2);
  await submit(page, link(page, markup));
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["node01"]);

  await page.goto("/hosts/node02");
  await shows(page, ".steps .failed", "Disk");
  await shows(page, ".steps .done", /Agent\s*\+0:/);
  await shows(page, "#explain[open] #cause-no_disk", markup);
  await shows(page, "#next-boot", "its own disk: no build is open");
  assert.ok(!(await page.content()).includes("\u001b"));
  await page.goto("/hosts/node03");
  await shows(page, "#next-boot", "the installer");
});
