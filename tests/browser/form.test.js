import assert from "node:assert/strict";

import { startBmc } from "./support/bmc.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

async function fill(page, fields) {
  for (const [name, value] of Object.entries(fields)) await page.fill(`#${name}`, value);
}

async function assertKept(page, fields) {
  for (const [name, value] of Object.entries(fields)) {
    assert.equal(await page.inputValue(`#${name}`), value, name);
  }
}

scene("a host is added, even one named new, and its twin has no password", async ({ t, server, page }) => {
  const { login } = await startBmc(t);
  await page.goto("/hosts");
  await page.getByRole("link", { name: "Add host" }).click();
  await fill(page, {
    name: "new",
    macs: "02-00-00-00-00-0A\n0200.0000.000b",
    bmc_url: login.url,
    bmc_username: login.username,
    bmc_password: login.password,
    disk: "serial: 007\nmin_size: 480GB",
    pins: "private: 198.51.100.77",
  });
  await shows(page, "#twin", "198.51.100.77");
  assert.match(await page.textContent("#twin"), /new:[^]*env: BMC_PASSWORD/);

  await submit(page, button(page, "Add host"));
  await shows(page, "#notice", "added host new (198.51.100.77)");
  await shows(page, "[data-power]", "off");
  const host = await server.host("new");
  assert.deepEqual(host.macs, ["02:00:00:00:00:0a", "02:00:00:00:00:0b"]);
  assert.deepEqual(host.disk, { serial: "007", min_size: 480e9 });
});

scene("mistakes are shown beside their fields, and only the password must be typed again", async ({ server, page }) => {
  const wrong = { name: "a.b", macs: "02:00", bmc_url: "bmc1", disk: "size: 1", pins: "private" };
  const fields = { ...wrong, bmc_username: '"><b>' };
  await page.goto("/add-host");
  await fill(page, { ...fields, bmc_password: "hunter2" });
  await page.getByLabel("Protected").check();
  assert.equal(await submit(page, button(page, "Add host")), 422);

  const marked = await page.locator("[aria-invalid]").evaluateAll((all) => all.map((it) => it.id));
  assert.deepEqual(marked, Object.keys(wrong));
  await shows(page, "#macs-notes", "is not a MAC address");
  await assertKept(page, fields);
  assert.ok(await page.getByLabel("Protected").isChecked());
  assert.doesNotMatch(await page.content(), /hunter2/);
  assert.equal(await page.locator("#bmc_password:invalid").count(), 1);
  assert.deepEqual(await server.hostNames(), []);
});

scene("the server's refusals land beside their fields too", async ({ server, page }) => {
  const taken = await server.addHost("node01");
  const fine = { name: "node02", macs: "02:00:00:00:00:99", pins: "", disk: "" };
  await page.goto("/add-host");
  for (const [name, value, error] of [
    ["name", "node01", "already exists"],
    ["macs", taken.macs[0], "is also host node01's"],
    ["pins", `private: ${taken.addresses.private}`, "is already host node01's"],
    ["pins", "private: 203.0.113.1", "not a usable address"],
    ["disk", "path: sda", "must begin with /dev/"],
  ]) {
    const fields = { ...fine, [name]: value };
    await fill(page, fields);
    await submit(page, button(page, "Add host"));
    await shows(page, `#${name}-notes`, error);
    await assertKept(page, fields);
  }
  assert.deepEqual(await server.host("node01"), taken);
});

scene(
  "a rename keeps the host, its password and the keys that are not shown",
  async ({ t, server, page }) => {
    const { login } = await startBmc(t);
    const unshown = { params: { rack: "a1" }, console: "ttyS1,115200n8", kernel_args: [] };
    const before = await server.addHost("node01", {
      bmc: login,
      disk: { min_size: 480103981056 },
      ...unshown,
    });
    await page.goto("/hosts/node01/edit");
    assert.ok(!(await page.content()).includes(login.password));
    await fill(page, { name: "db01", macs: "02:00:00:00:00:99" });
    await submit(page, button(page, "Save"));
    await shows(page, "#notice", "renamed host node01 to db01");

    const after = await server.host("db01");
    for (const key of ["id", "addresses", "bmc", "disk", ...Object.keys(unshown)]) {
      assert.deepEqual(after[key], before[key], key);
    }
    assert.deepEqual(await server.hostNames(), ["db01"]);
    assert.deepEqual(await server.api("POST", "/v1/hosts/db01/power", { action: "status" }), {
      power: "off",
    });
  },
);

scene("a Redfish BMC is given with its fingerprint, which a later save keeps", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01/edit");
  const url = "redfish://127.0.0.1:9/redfish/v1/Systems/1";
  for (const [fields, error] of [
    [{ bmc_url: url, bmc_fingerprint: "AB:CD" }, "is not a SHA-256 fingerprint"],
    [{ bmc_url: "ipmi://127.0.0.1:9", bmc_fingerprint: Array(32).fill("AB").join(":") }, "IPMI has no certificate"],
  ]) {
    await fill(page, fields);
    await submit(page, button(page, "Save"));
    await shows(page, "#bmc_fingerprint-notes", error);
  }
  await fill(page, { bmc_url: url });
  await submit(page, button(page, "Save"));
  assert.deepEqual((await server.host("node01")).bmc, { url, fingerprint: `sha256:${"ab".repeat(32)}` });

  await page.goto("/hosts/node01/edit");
  await submit(page, button(page, "Save"));
  await shows(page, "#notice", "Nothing changed");
});

scene("the twin of a form does what the form would", async ({ server, page }) => {
  const before = await server.addHost("node01", { params: { rack: "a1" } });
  await page.goto("/hosts/node01/edit");
  await fill(page, { disk: "serial: 007\nrotational: false" });
  await shows(page, "#twin", "rotational");
  await server.applyYaml(await page.textContent("#twin"));
  const { disk, params, macs } = await server.host("node01");
  assert.deepEqual([disk, params, macs], [{ serial: "007", rotational: false }, before.params, before.macs]);
});

scene("a rename cannot take another host's name", async ({ server, page }) => {
  const hosts = [await server.addHost("node01"), await server.addHost("node02")];
  await page.goto("/hosts/node01/edit");
  await fill(page, { name: "node02" });
  await submit(page, button(page, "Save"));
  await shows(page, "#name-notes", "another machine's");
  assert.deepEqual([await server.host("node01"), await server.host("node02")], hosts);
});

scene("an edit does not silently undo someone else's", async ({ server, page }) => {
  const host = await server.addHost("node01");
  await page.goto("/hosts/node01/edit");
  await server.api("PUT", "/v1/hosts/node01", { ...host, params: { rack: "b2" } });
  await fill(page, { disk: "serial: S1" });
  assert.equal(await submit(page, button(page, "Save")), 412);
  await shows(page, "[role=alert]", "has changed since you opened this form");
  assert.equal((await server.host("node01")).disk, undefined);

  await submit(page, button(page, "Save"));
  const { disk, params } = await server.host("node01");
  assert.deepEqual([disk, params], [{ serial: "S1" }, { rack: "b2" }]);
});

scene(
  "a deleted host that may be running keeps its address until it is released",
  async ({ server, page }) => {
    const address = (await server.addHost("node01", { installed: true })).addresses.private;
    await page.goto("/hosts/node01");
    await button(page, "Delete").click();
    await button(page, "Keep it").click();
    assert.deepEqual(await server.hostNames(), ["node01"]);
    await confirm(page, "Delete", "Delete node01");
    await shows(page, "#notice", "Deleted node01");

    const { capacity } = await server.api("GET", "/v1/subnets/private");
    await page.getByRole("link", { name: "Subnets" }).click();
    await shows(page, ".use", `1 of ${capacity} used`);
    assert.equal(await page.locator("#notice").count(), 0);
    await confirm(page, `Release ${address}`, "Release");
    await shows(page, ".use", `0 of ${capacity} used`);
  },
);
