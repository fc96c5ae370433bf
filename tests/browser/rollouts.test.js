// Git sync, rollouts, and the mark on what Git owns.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { enroll } from "./support/agent.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

async function commit(folder, message, inventory) {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "fleet.json"), JSON.stringify({ version: 1, ...inventory }));
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.org", ...args], { cwd: folder });
  git("init", "--quiet", "--initial-branch=main");
  git("add", "--all");
  git("commit", "--quiet", "--message", message);
}

scene("what Git owns is marked, and a commit that deletes it waits for a click", async ({ server, page }) => {
  await page.goto("/rollouts");
  await shows(page, "#sync", "follows no repository");
  const folder = join(server.dir, "repository");
  const subnets = { storage: { purpose: "private", cidr: "203.0.113.0/24" } };
  const host = (number) => ({ group: "workers", macs: [`02:00:00:00:01:0${number}`] });
  await commit(folder, "Add <b>two</b>", { subnets, hosts: { git1: host(1), git2: host(2) } });
  await server.api("PUT", "/v1/sync", { url: folder, prune: true });
  await shows(page, "#sync", /in sync[^]*Add <b>two<\/b>/);

  await server.addHost("manual");
  await page.goto("/hosts");
  assert.equal(await page.getByRole("img", { name: "from Git" }).count(), 2);
  await page.goto("/subnets");
  assert.equal(await page.getByRole("link", { name: "git", exact: true }).count(), 1);
  await page.goto("/hosts/git1/edit");
  await shows(page, "#from-git", "Git owns this host");

  await commit(folder, "Slip", { subnets, host: {} });
  await page.goto("/rollouts");
  await submit(page, button(page, "Check now"));
  await shows(page, "#sync", /failed[^]*fleet.json, line 1[^]*did you mean hosts/);
  await commit(folder, "Remove them", { subnets });
  await submit(page, button(page, "Check now"));
  await shows(page, "#sync", /needs approval[^]*deleted host git1/);
  await confirm(page, "Decide", "Approve");
  await shows(page, "#sync", "in sync");
  assert.deepEqual(await server.hostNames(), ["manual"]);
});

scene("a rollout shows its progress, stops at a failure, and is aborted", async ({ server, page }) => {
  const declare = (command) => {
    const butane = "variant: fcos\nversion: 1.4.0\n";
    return server.apply({ roles: { app: { butane, quorum: true, check: { command, seconds: 1 } } } });
  };
  await declare("true");
  const agent = await enroll(server, "node01", { roles: ["app"], rollout: { steps: ["50%"] } });
  agent.run();
  await declare("echo '<i>unwell</i>'; false");
  await page.goto("/rollouts");
  await shows(page, "#rollout-1", /running[^]*1 changing/);
  await shows(page, "#quorums", /0 of 1 up[^]*node01 changing/);

  await submit(page, page.getByRole("link", { name: "Rollout 1" }));
  await submit(page, button(page, "Pause"));
  await submit(page, button(page, "Resume"));
  assert.throws(agent.run);
  await shows(page, "#note", /node01: it rolled the change back[^]*<i>unwell<\/i>/);
  await confirm(page, "Abort");
  await shows(page, "#host-node01", "returning");
  agent.run();
  await shows(page, "#heading", "aborted");
  await page.goto("/hosts/node01");
  await shows(page, "#roles", /held[^]*waits for a rollout/);
});
