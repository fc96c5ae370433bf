// Subnets, images, artifacts, groups, roles and secrets, and the address map.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

import { startMirror } from "./support/mirror.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

const MARKUP = "</textarea><img src=x onerror=alert(1)>";
const BUTANE = "variant: fcos\nversion: 1.5.0\n";

const field = (page, label) => page.getByLabel(label, { exact: true });
const save = (page) => submit(page, button(page, "Save"));
const errorOf = (page, key) => page.locator(`#${key}-notes .error`).innerText();

async function fill(page, values) {
  for (const [label, value] of Object.entries(values)) await field(page, label).fill(value);
}

scene("a subnet's mistakes are beside their fields, and nothing typed is lost", async ({ server, page }) => {
  await page.goto("/add-subnet?name=private&cidr=192.0.2.9/24&purpose=public&dhcp=serve");
  assert.equal(await field(page, "DHCP").inputValue(), "");
  const typed = { MTU: "big", Reservations: `192.0.2.2: ${MARKUP}`, "Other keys": "vlam: 3" };
  await fill(page, typed);
  assert.equal(await save(page), 422);
  assert.match(await errorOf(page, "cidr"), /did you mean 192.0.2.0\/24/);
  assert.match(await errorOf(page, "mtu"), /whole number/);
  assert.match(await errorOf(page, "others"), /vlam/);
  for (const [label, value] of Object.entries(typed)) assert.equal(await field(page, label).inputValue(), value);

  await fill(page, { CIDR: "192.0.2.0/24", MTU: "9000", Gateway: "203.0.113.1", "Other keys": "lease_seconds: 60" });
  await save(page);
  assert.match(await errorOf(page, "name"), /already exists/);
  assert.equal((await server.api("GET", "/v1/subnets/private")).cidr, "198.51.100.0/24");
  await fill(page, { Name: "front" });
  await save(page);
  assert.match(await errorOf(page, "gateway"), /not a usable address/);
  await fill(page, { Gateway: "192.0.2.1" });
  await save(page);
  await shows(page, "#notice", "front");
  const { purpose, mtu, lease_seconds, reservations, dhcp } = await server.api("GET", "/v1/subnets/front");
  assert.deepEqual([purpose, mtu, lease_seconds, reservations, dhcp], ["public", 9000, 60, { "192.0.2.2": MARKUP }, undefined]);

  await submit(page, page.getByRole("link", { name: "Edit front" }));
  await confirm(page, "Delete");
  await shows(page, "#notice", "Deleted subnet front");
}, { javaScriptEnabled: false });

scene("saving a group keeps its other keys, and a change made meanwhile is told of", async ({ server, page }) => {
  const rare = { roles: [], disk: { serial: "007" }, params: { a: "true", b: [1, "no"], c: MARKUP }, auto_updates: false };
  const db = { image: "fcos", subnets: ["private"], ...rare };
  await server.apply({ groups: { db } });
  await page.goto("/groups/db/edit");
  await save(page);
  await shows(page, "#notice", "Nothing changed");

  await page.goto("/groups/db/edit");
  await fill(page, { Subnets: "privat", "Kernel arguments": "quiet" });
  await save(page);
  assert.match(await errorOf(page, "subnets"), /did you mean private/);
  await fill(page, { Subnets: "private" });
  await server.apply({ groups: { db: { ...db, console: "ttyS0" } } });
  assert.equal(await save(page), 412);
  await save(page);
  assert.deepEqual(await server.api("GET", "/v1/groups/db"), { name: "db", hosts: 0, ...db, kernel_args: ["quiet"] });

  await page.goto("/images/fcos/edit");
  await confirm(page, "Delete");
  await shows(page, "#notice", "still uses it");

  await page.goto("/add-group?name=web&image=fcos&subnets=private&guide=true");
  await save(page);
  assert.equal(new URL(page.url()).pathname, "/welcome");
  assert.deepEqual((await server.api("GET", "/v1/groups/web")).subnets, ["private"]);
});

scene("a role is added, a built-in one opens unharmed, and a secret is rotated unseen", async ({ server, page }) => {
  await server.apply({ secrets: { given: "hunter2-hunter2", made: { generate: true } } });
  const changedAt = async () => (await server.api("GET", "/v1/secrets/made")).changed_at;
  const before = await changedAt();
  await page.goto("/add-role?name=motd");
  await fill(page, { Butane: `\n${BUTANE}`, "Other keys": "check: {seconds: 5}" });
  await save(page);
  assert.match(await errorOf(page, "others"), /command/);
  await fill(page, { Butane: `${BUTANE}storge: {}`, "Other keys": "check: test -e /etc/motd" });
  await save(page);
  assert.match(await errorOf(page, "butane"), /storge/);
  await fill(page, { Butane: `\n${BUTANE}` });
  await save(page);
  await shows(page, "#role-motd", "Declared");
  assert.equal((await server.api("GET", "/v1/roles/motd")).butane, `\n${BUTANE}`);

  const role = (await server.api("GET", "/v1/roles")).items.find((it) => it.built_in);
  await page.goto(`/roles/${role.name}/edit`);
  await save(page);
  const saved = await server.api("GET", `/v1/roles/${role.name}`);
  assert.deepEqual(saved, { ...role, built_in: saved.built_in });

  assert.ok(!(await page.content()).includes("hunter2"));
  await confirm(page, "Rotate made", "Rotate");
  await shows(page, "#notice", "Rotated made");
  assert.notEqual(await changedAt(), before);
});

scene("an image is added, pulled, deleted and pruned", async ({ t, page }) => {
  const mirror = await startMirror(t);
  await page.goto(`/add-image?${new URLSearchParams({ name: "next", ...mirror.image, stream: "" })}`);
  await field(page, "Family").selectOption("flatcar");
  await save(page);
  assert.match(await errorOf(page, "channel"), /is missing/);
  await field(page, "Family").selectOption("fedora-coreos");
  await fill(page, { Stream: "stable" });
  await save(page);
  await submit(page, button(page, "Pull next"));
  await shows(page, "#image-next", "pulling");
  mirror.finish();
  await shows(page, "#image-next", "ready");
  await shows(page, "#versions", "image next");

  await page.goto("/images/next/edit");
  await confirm(page, "Delete");
  await shows(page, "#versions", "nothing");
  await confirm(page, "Prune");
  await shows(page, "#notice", "Removed");
});

scene("an artifact is mirrored by itself, and a failure says why", async ({ t, page }) => {
  const mirror = await startMirror(t);
  const sha256 = createHash("sha256").update(Buffer.alloc(2e6)).digest("hex");
  await page.goto("/add-artifact?name=tools");
  await fill(page, { URL: `${mirror.image.mirror}/kernel` });
  await save(page);
  assert.match(await errorOf(page, "url"), /needs sha256/);
  await fill(page, { "SHA-256": sha256 });
  await save(page);
  await shows(page, "#artifact-tools", "is corrupt");
  await submit(page, button(page, "Pull tools"));
  await shows(page, "#notice", "Began to pull tools");

  await page.goto("/artifacts/tools/edit");
  await fill(page, { URL: `${mirror.image.mirror}/rootfs` });
  await save(page);
  await shows(page, "#artifact-tools", "of 2");
  mirror.finish();
  await shows(page, "#artifact-tools", "ready");

  await page.goto("/artifacts/tools/edit");
  await confirm(page, "Delete");
  await shows(page, "#artifacts", "No artifacts yet");
});

scene("files that are uploaded become an image, but only from this session's form", async ({ server, page }) => {
  const files = { Kernel: Buffer.from("k"), Initramfs: Buffer.from("i"), "Root file system": Buffer.alloc(3e6, 7) };
  const upload = async (labels) => {
    for (const label of labels) await field(page, label).setInputFiles({ name: "file", mimeType: "text/plain", buffer: files[label] });
    return submit(page, button(page, "Upload"));
  };
  await page.goto("/upload-image");
  await page.locator("main [name=csrf]").evaluate((token) => (token.value = "stale"));
  assert.equal(await upload(["Kernel", "Initramfs"]), 403);
  await page.goto("/upload-image");
  await upload(["Kernel", "Initramfs"]);
  assert.equal(await field(page, "Family").inputValue(), "custom");

  await page.goto("/upload-image");
  await upload(Object.keys(files));
  await fill(page, { Name: "own" });
  await save(page);
  await shows(page, "#image-own", "ready");
  const { kernel, initramfs, rootfs } = await server.api("GET", "/v1/images/own");
  const digest = (file) => `sha256:${createHash("sha256").update(file).digest("hex")}`;
  assert.deepEqual([kernel, initramfs, rootfs], Object.values(files).map(digest));
});

scene("the map shows who has each address, and takes reservations", async ({ server, page }) => {
  await server.apply({
    subnets: { release: { purpose: "private", cidr: "2001:db8::/48" } },
    hosts: { db01: { group: "workers", macs: ["02:00:00:00:01:01"], pins: { private: "198.51.100.70" } } },
  });
  await page.goto("/subnets");
  await submit(page, page.getByRole("link", { name: "Address map of private" }));
  await shows(page, "#addresses tr:has-text('198.51.100.70')", "db01");
  await fill(page, { Address: "192.0.2.1", "What has it": MARKUP });
  await submit(page, button(page, "Reserve"));
  assert.match(await errorOf(page, "address"), /not a usable address/);
  await fill(page, { Address: "198.51.100.9" });
  await submit(page, button(page, "Reserve"));
  await shows(page, "#addresses", MARKUP);
  await shows(page, "#map", "251 free");
  assert.equal(await page.locator(".squares .is-reserved").count(), 2);
  await submit(page, button(page, "Remove the reservation of 198.51.100.9"));
  await shows(page, "#map", "252 free");

  await page.goto("/subnets/release");
  assert.equal(await page.locator(".squares > *").count(), 1024);
});

scene("a viewer of one group sees the lists, and is told why nothing can be saved", async ({ server, visit }) => {
  const { token } = await server.api("POST", "/v1/tokens", { name: "limited", level: "viewer", groups: ["workers"] });
  const page = await visit();
  const link = await fetch(`${server.url}/v1/sign-in-links`, { method: "POST", headers: { authorization: `Bearer ${token}` } });
  await page.goto((await link.json()).path);
  for (const path of ["/subnets", "/catalog", "/groups/workers/edit"]) assert.equal((await page.goto(path)).status(), 200, path);
  await shows(page, "#refusal", "You cannot save this");
  assert.ok(await button(page, "Save").isDisabled());
  assert.equal((await page.goto("/subnets/private")).status(), 403);
});
