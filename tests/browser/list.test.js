import assert from "node:assert/strict";

import { navigationsOf } from "./support/chromium.js";
import { scene, shows, submit } from "./support/scene.js";

const names = (page) => page.locator("tbody a").allTextContents();

async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await Promise.all([page.waitForNavigation(), page.keyboard.press("Enter")]);
}

scene(
  "an empty server gives the next step, and that step works",
  async ({ server, page }) => {
    for (const path of ["/add-host", "/hosts"]) {
      await page.goto(path);
      await shows(page, ".empty", "lariat apply -f inventory.yaml");
    }
    await server.applyYaml(await page.textContent(".empty pre"));
    await shows(page, "tbody", "node01");
  },
  { furnished: false },
);

scene("trouble comes first, and the counts filter the list", async ({ server, page }) => {
  await server.addHost("a-ready");
  await server.addHost("b-building");
  const doomed = await server.addHost("c-failed");
  await server.provision("b-building");
  await server.provision("c-failed");
  await server.boot(doomed, 4);

  await page.goto("/hosts");
  assert.deepEqual(await names(page), ["c-failed", "b-building", "a-ready"]);
  await submit(page, page.getByRole("link", { name: "failed 1" }));
  assert.deepEqual(await names(page), ["c-failed"]);
  assert.equal(await page.getByRole("searchbox").inputValue(), "state = failed");
  await shows(page, ".tally.all", "3");
});

scene("a search lives in the URL, and its mistakes are shown beside it", async ({ server, page }) => {
  await server.addHost("db01");
  await server.addHost("web01");
  await page.goto("/hosts");
  await search(page, "db");
  assert.equal(new URL(page.url()).search, "?q=db");
  assert.deepEqual(await names(page), ["db01"]);

  await search(page, "nothing");
  await shows(page, "main", "No host matches");
  await search(page, "colour = red");
  await shows(page, "#q-error", "colour");
  assert.equal(await page.getByRole("searchbox").inputValue(), "colour = red");
});

scene("a large fleet is paged, within the search", async ({ server, page }) => {
  const hosts = {};
  for (let n = 100; n < 220; n++) hosts[`node${n}`] = { group: "workers", macs: [`0200.0000.0${n}`] };
  await server.apply({ hosts });
  await page.goto("/hosts?q=node1");
  await submit(page, page.getByRole("link", { name: "Next" }));
  await shows(page, ".paging", "51–100 of 100");
  assert.equal((await names(page))[0], "node150");

  await page.goto("/hosts?page=18446744073709551615");
  await shows(page, ".paging", "101–120 of 120");
});

scene("a column sorts, again reverses, and paging and searching keep that", async ({ server, page }) => {
  const hosts = {};
  for (let n = 100; n < 160; n++) hosts[`node${n}`] = { group: "workers", macs: [`0200.0000.0${n}`] };
  await server.apply({ hosts });
  await server.provision("node130");
  await page.goto("/hosts");
  const column = page.getByRole("link", { name: "Host", exact: true });
  const firsts = [(await names(page))[0]];
  for (const target of [column, column, page.getByRole("link", { name: "Next" })]) {
    await submit(page, target);
    firsts.push((await names(page))[0]);
  }
  await search(page, "node12");
  firsts.push((await names(page))[0]);
  assert.deepEqual(firsts, ["node130", "node100", "node159", "node109", "node129"]);
});

scene("a busy row says its step by itself, and keeps the focus as it moves", async ({ server, page }) => {
  await server.addHost("node01");
  const host = await server.addHost("node02");
  await page.goto("/hosts");
  const navigations = navigationsOf(page);
  await page.getByRole("searchbox").fill("half typed");
  await page.getByRole("link", { name: "node02" }).focus();

  await server.provision("node02");
  await shows(page, "tbody tr", "waiting for a network boot");
  await server.boot(host);
  await shows(page, "tbody tr", "starting the live system");

  assert.deepEqual(await names(page), ["node02", "node01"]);
  assert.equal(await page.textContent(":focus"), "node02");
  assert.equal(await page.getByRole("searchbox").inputValue(), "half typed");
  assert.deepEqual(navigations, []);
});

scene(
  "no page is wider than a phone",
  async ({ server, page }) => {
    const name = "n".repeat(63);
    await server.addHost(name, { params: { long: "x".repeat(300) } });
    await server.provision(name);
    const paths = ["/", "/hosts", `/hosts/${name}`, `/hosts/${name}/edit`, "/subnets", "/leases", "/sign-in"];
    for (const path of paths) {
      await page.goto(path);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
    }
  },
  { viewport: { width: 360, height: 740 } },
);
