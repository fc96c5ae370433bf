// Every page that links lead to, held to axe-core's rules and to the window's width.
// With $LARIAT_SCREENSHOTS set to a folder, a picture of each is saved there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import axe from "axe-core";

import { enroll } from "./support/agent.js";
import { startBmc } from "./support/bmc.js";
import { bootLive, install } from "./support/live.js";
import { scene } from "./support/scene.js";
import { arrive, turnDiscoveryOn } from "./support/stranger.js";

const LOOKS = {
  light: { colorScheme: "light", viewport: { width: 1280, height: 800 } },
  dark: { colorScheme: "dark", viewport: { width: 390, height: 800 } },
};
/** Pages that no link leads to. */
const UNLINKED = ["/welcome", "/sign-in", "/no-such-page", "/hosts?q=colour+%3D+red"];

/** Follows each link once. Gives the paths that it saw. */
async function tour(page, label, starts) {
  const [queue, seen, faults] = [["/", ...starts], new Set(["/"]), []];
  for (const path of queue) {
    const response = await page.goto(path);
    if (response.status() >= 500) faults.push(`${path}: ${response.status()}`);
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => globalThis.axe.run({ resultTypes: ["violations"] }));
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical") faults.push(`${path}: ${id} at ${nodes[0].target}`);
    }
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    if (width > page.viewportSize().width) faults.push(`${path}: ${width} px wide`);

    const folder = process.env.LARIAT_SCREENSHOTS;
    const name = `${label}${path.replace(/\W+/g, "-").slice(0, 60)}.png`;
    if (folder) await page.screenshot({ path: join(folder, name), fullPage: true });

    const links = await page.locator("a[href^='/']").evaluateAll((all) => all.map((it) => it.getAttribute("href")));
    for (const link of links) {
      // One host's forms are like another's.
      const kind = link.replace(/[?#].*/, "").replace(/^(\/\w+)\/[^/]+\//, "$1/*/");
      if (!seen.has(kind) && !/\.\w+$/.test(kind)) {
        seen.add(kind);
        queue.push(link.replace(/#.*/, ""));
      }
    }
  }
  assert.deepEqual(faults, []);
  return seen;
}

async function fill(t, server) {
  const bmc = await startBmc(t, { hardware: true });
  const butane = "variant: fcos\nversion: 1.4.0\n";
  const declare = (command) => server.apply({ roles: { app: { butane, check: { command, seconds: 1 } } } });
  await declare("true");
  await turnDiscoveryOn(server);
  await arrive(server, 1, { model: "R640" });

  const [built, failed] = [await server.addHost("built"), await server.addHost("failed")];
  await server.addHost("waiting", { bmc: bmc.login });
  for (const name of ["built", "failed", "waiting"]) await server.provision(name);
  await install(server, built, { dmi: { product: { name: "R740" } }, processors: { count: 64 } });
  const call = await bootLive(server, failed);
  const failure = { cause: "no disk is eligible", remedy: "set `disk`", log: "sda: in use", of_the_disks: true };
  await call("report", { result: "failed", ...failure });

  const agent = await enroll(server, "unwell", { roles: ["app"], rollout: { steps: ["50%"] } });
  agent.run();
  await declare("echo not ready; false");
  // The rollout gives it the change in its own time.
  const isHeld = async () => (await server.api("GET", "/v1/hosts/unwell")).config.state === "held";
  while (await isHeld()) await setTimeout(50);
  assert.throws(agent.run);
}

for (const [look, options] of Object.entries(LOOKS)) {
  scene(
    `an empty server's pages are accessible: ${look}`,
    async ({ page }) => {
      const seen = await tour(page, `empty-${look}`, UNLINKED);
      assert.ok(seen.has("/add-subnet") && seen.has("/settings/audit"), [...seen].join(" "));
    },
    { ...options, furnished: false },
  );

  scene(
    `the pages of a fleet in trouble are accessible: ${look}`,
    async ({ t, server, page }) => {
      await fill(t, server);
      const forms = ["/bulk?action=provision&all=true", "/discovery/adopt?all", "/welcome"];
      const seen = await tour(page, `full-${look}`, forms);
      for (const path of ["/hosts/failed", "/hosts/*/health", "/rollouts/1", "/subnets/private"]) {
        assert.ok(seen.has(path), path);
      }
    },
    options,
  );
}
