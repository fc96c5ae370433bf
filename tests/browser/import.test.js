// Importing hosts from a file, and the export.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { button, scene, shows, submit } from "./support/scene.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const PASSWORD = "bmc-password-7";

async function preview(page, text, name = "rack.csv") {
  await page.getByLabel("File", { exact: true }).setInputFiles({ name, mimeType: "text/csv", buffer: Buffer.from(text) });
  return submit(page, button(page, "Preview"));
}

scene("a file is previewed, and then imported, without a script", async ({ server, page }) => {
  await submit(page, page.getByRole("link", { name: "Import" }));
  const rows = [`Name;MAC;IP;BMC;BMC password;${MARKUP}`, `db01;02:00:00:00:01:01;198.51.100.70;192.0.2.9;${PASSWORD};x`];
  // More than any other form may have.
  assert.equal(await preview(page, rows.join("\r\n") + "\r\n".repeat(40_000), `${MARKUP}.csv`), 200);
  await shows(page, "#notes", `Ignored: ${MARKUP}`);
  await shows(page, "#preview", "198.51.100.70");
  const kept = Buffer.from(await page.locator("[name=kept]").inputValue(), "base64");
  assert.ok(!(await page.content()).includes(PASSWORD) && !kept.includes(PASSWORD));
  assert.deepEqual(await server.hostNames(), []);

  await submit(page, button(page, "Change the choices"));
  await page.getByLabel("The machines are blank").check();
  await submit(page, button(page, "Preview"));
  await shows(page, "#preview", "not installed");
  await shows(page, ".command", "--group workers --new");
  await submit(page, button(page, "Import 1 host"));
  await shows(page, "#notice", "1 added");
  const host = await server.host("db01");
  assert.deepEqual([host.state, host.pins, host.bmc.password], ["ready", { private: "198.51.100.70" }, "********"]);
}, { javaScriptEnabled: false });

scene("faults are listed by row, and a preview that is out of date imports nothing", async ({ server, page }) => {
  await page.goto("/import");
  assert.equal(await preview(page, `name,mac,ip\na,${MARKUP}\nb,020000000102,192.0.2.1\n`), 422);
  await shows(page, "#refusal", "row 2, column B (mac)");
  await shows(page, "#refusal", "row 3, column C (ip)");

  await preview(page, "name,mac\na,020000000101\n");
  await server.addHost("sooner");
  assert.equal(await submit(page, button(page, "Import 1 host")), 422);
  await shows(page, "#refusal", "changed since the preview");
  assert.deepEqual(await server.hostNames(), ["sooner"]);
});

scene("an upload needs the session's token", async ({ server, page }) => {
  const file = { name: "a.csv", mimeType: "text/csv", buffer: Buffer.from("name,mac\na,020000000101\n") };
  for (const token of [{}, { csrf: "wrong" }]) {
    const response = await page.request.post("/import", { multipart: { ...token, group: "workers", file } });
    assert.equal(response.status(), 403);
  }
  assert.equal((await fetch(`${server.url}/hosts.csv`, { redirect: "manual" })).status, 303);
});

scene("the list exports what was searched for, and that imports to no change", async ({ server, page }) => {
  await server.addHost("db01");
  await server.addHost("web01");
  await page.goto("/hosts?q=db");
  const link = page.getByRole("link", { name: "Export matches as CSV" });
  const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
  const csv = await readFile(await download.path(), "utf8");
  assert.match(csv, /^name,group,.*\ndb01,workers,.*\n$/);

  await page.goto("/import");
  await preview(page, csv);
  await shows(page, "#preview", "Nothing would change");
});
