// The discovery page, and adoption.

import assert from "node:assert/strict";

import { button, confirm, scene, shows, submit } from "./support/scene.js";
import { arrive, turnDiscoveryOn } from "./support/stranger.js";

scene("the empty page gives the next step, and a machine appears by itself", async ({ server, page }) => {
  await page.getByRole("link", { name: "Discovery" }).click();
  await shows(page, "#no-machines", "Discovery is off");
  await turnDiscoveryOn(server);
  await shows(page, "#no-machines", "Switch a new machine on in dock");
  await arrive(server, 1);
  await shows(page, "#machines", "starting the live system");
  assert.ok(await page.getByRole("checkbox").isDisabled());
  await submit(page, button(page, "Adopt the ticked…"));
  await shows(page, "#notice", "Tick at least one");
});

scene("the ticked machines are adopted in the order of their ports", async ({ server, page }) => {
  await turnDiscoveryOn(server);
  const markup = "<img src=x onerror=alert(1)>";
  const tenth = await arrive(server, 10, { model: markup });
  const ninth = await arrive(server, 9, { model: "R640", inUse: [`/dev/sda has ${markup}`] });
  await page.goto("/discovery");
  await shows(page, "#machines", markup);
  for (const name of [tenth, ninth]) await page.getByLabel(`Choose ${name}`).check();
  // An update keeps the ticks.
  const other = await arrive(server, 11, { model: "R640" });
  await shows(page, "#machines", other);
  await submit(page, button(page, "Adopt the ticked…"));

  await page.getByLabel("Name").fill("db");
  assert.equal(await submit(page, button(page, "Review")), 422);
  await shows(page, "#refusal", "the name db is taken");
  assert.equal(await page.getByLabel("Name").inputValue(), "db");
  await page.getByLabel("Name").fill("db{nn}");
  await submit(page, button(page, "Review"));
  await shows(page, "#plan", `/dev/sda has ${markup}`);
  assert.deepEqual(await server.hostNames(), [ninth, tenth, other]);

  await submit(page, button(page, "Adopt and install"));
  await shows(page, "#notice", "Adopted 2 machines");
  const first = await server.host("db01");
  assert.deepEqual([first.state, first.macs], ["building", ["02:00:00:00:09:09"]]);
  assert.deepEqual(await server.hostNames(), ["db01", "db02", other]);
});

scene("a discovered machine's page adopts it or deletes it", async ({ server, page }) => {
  await turnDiscoveryOn(server);
  const [kept, gone] = [await arrive(server, 1, { model: "A" }), await arrive(server, 2, { model: "B" })];
  await page.goto("/hosts");
  await shows(page, ".tally.discovered", "2");
  await page.goto(`/hosts/${gone}`);
  await confirm(page, "Delete", `Delete ${gone}`);

  await page.goto(`/hosts/${kept}`);
  await page.getByRole("link", { name: "Adopt" }).click();
  await page.getByLabel("Install now").uncheck();
  await submit(page, button(page, "Review"));
  await submit(page, button(page, "Adopt"));
  await shows(page, "[data-state]", "ready");
  await confirm(page, "Provision", "Provision node01");
  await shows(page, "#notice", "in the live system that it is waiting in");
});

scene("the command line lists machines by port, and asks before it adopts", async ({ server }) => {
  await turnDiscoveryOn(server);
  const names = [await arrive(server, 10, { model: "R640" }), await arrive(server, 9, { model: "R640" })];
  assert.match(server.lariat(["host", "discovered"]), /Gi1\/0\/9 +1 disk, blank.*\n.*Gi1\/0\/10/);
  const adopt = "host adopt --match model=r640 --name n{n} --group workers".split(" ");
  assert.match(server.lariat([...adopt, "--dry-run"]), new RegExp(`${names[1]} as n1 `));
  assert.throws(() => server.lariat(adopt, "n\n"), /not confirmed/);
  assert.deepEqual(await server.hostNames(), names.toReversed());

  const { hosts } = JSON.parse(server.lariat([...adopt, "--json"], "y\n"));
  const steps = hosts.map((host) => `${host.name} ${host.provision.build.step}`);
  assert.deepEqual(steps, ["n1 checks", "n2 checks"]);
});
