import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";

import { button, confirm, scene, shows, submit } from "./support/scene.js";

const PASSWORD = "correct horse battery";
const ADMIN_TABS = ["audit", "git", "oidc", "users", "webhooks"].map((tab) => `/settings/${tab}`);

const field = (page, label) => page.getByLabel(label, { exact: true });
const addUser = (server, name, access) => server.api("PUT", `/v1/users/${name}`, { ...access, password: PASSWORD });
const me = (server, token) => fetch(`${server.url}/v1/me`, { headers: { authorization: `Bearer ${token}` } });

async function send(page, values, label) {
  for (const [name, value] of Object.entries(values)) await field(page, name).fill(value);
  return submit(page, button(page, label));
}

async function signIn(page, name, password = PASSWORD) {
  await page.goto("/sign-in?next=/account");
  return send(page, { Name: name, Password: password }, "Sign in");
}

scene("an admin adds an operator of one group and a viewer", async ({ server, page, visit }) => {
  await server.apply({ groups: { storage: { image: "fcos", subnets: ["private"] } } });
  await server.addHost("node01");
  await server.addHost("disk01", { group: "storage" });

  await page.goto("/settings/users");
  await field(page, "Level").selectOption("operator");
  await field(page, "The whole site").uncheck();
  assert.equal(await send(page, { Name: "olga", Password: PASSWORD }, "Add user"), 422);
  await shows(page, "#groups-notes", "tick either");
  assert.ok(!(await page.content()).includes(PASSWORD));
  await field(page, "workers").check();
  assert.equal(await send(page, { Password: "short" }, "Add user"), 422);
  await shows(page, "#password-notes", "12 to 256 characters");
  await send(page, { Password: PASSWORD }, "Add user");
  await send(page, { Name: "vic@example.org", Password: PASSWORD }, "Add user");
  assert.equal(await send(page, { Name: "olga", Password: PASSWORD }, "Add user"), 412);

  const [olga, vic] = [await visit(), await visit()];
  await signIn(olga, "olga");
  await shows(olga, "#me", "olga: operator of workers");
  await olga.goto("/hosts");
  await shows(olga, "main", "node01");
  assert.doesNotMatch(await olga.innerText("main"), /disk01/);
  for (const path of ["/settings", ...ADMIN_TABS]) {
    assert.equal((await olga.goto(path)).status(), 403, path);
    await shows(olga, "#refused", "olga is operator of workers: ask an admin");
  }

  await signIn(vic, "vic@example.org");
  await vic.goto("/settings");
  assert.ok(await button(vic, "Save").isDisabled());
  const csrf = await vic.locator("[name=csrf]").first().inputValue();
  const form = { csrf, level: "admin", groups: "true" };
  assert.equal((await vic.request.post("/settings/users/vic@example.org", { form })).status(), 403);

  await submit(page, page.getByRole("link", { name: "vic@example.org" }));
  await field(page, "Level").selectOption("admin");
  await submit(page, button(page, "Save"));
  assert.equal((await vic.goto("/settings/users/olga")).status(), 200);
  await confirm(vic, "Delete");
  await olga.goto("/account");
  await shows(olga, "h1", "Sign in");
});

scene("a token is shown once, works, and is revoked", async ({ server, page, visit }) => {
  await addUser(server, "olga", { level: "operator" });
  const olga = await visit();
  await signIn(olga, "olga");
  assert.equal(await send(olga, { Name: "ci", "Days until it expires": "0" }, "Make token"), 422);
  await shows(olga, "#days-notes .error", "from 1 to 3650");
  await field(olga, "All that I reach").uncheck();
  await field(olga, "workers").check();
  await send(olga, { "Days until it expires": "7" }, "Make token");
  const ci = await olga.innerText("#made .copy");
  assert.deepEqual(await (await me(server, ci)).json(), { name: "olga/ci", level: "viewer", groups: ["workers"] });
  await send(olga, { Name: "laptop" }, "Make token");
  const laptop = await olga.innerText("#made .copy");
  await olga.goto("/account");
  assert.doesNotMatch(await olga.content(), /lariat_/);

  await confirm(olga, "Revoke olga/ci", "Revoke");
  assert.deepEqual([(await me(server, ci)).status, (await me(server, laptop)).status], [401, 200]);
  await page.goto("/settings/users");
  await confirm(page, "Revoke olga/laptop", "Revoke");
  await shows(page, "h1", "Settings");
  assert.equal((await me(server, laptop)).status, 401);
});

scene("changing a password ends the other sessions, and keeps this one", async ({ server, visit }) => {
  await addUser(server, "olga", { level: "viewer" });
  const [here, there] = [await visit(), await visit()];
  for (const page of [here, there]) await signIn(page, "olga");
  const fresh = "another long password";
  const change = (old, again) =>
    send(here, { "Present password": old, "New password": fresh, "The same again": again }, "Change password");
  await change("wrong", fresh);
  await shows(here, "#old-notes", "not your present password");
  await change(PASSWORD, "mistyped");
  await shows(here, "#again-notes", "not the same");
  await change(PASSWORD, fresh);
  await shows(here, "#notice", "Your password is changed");

  await there.reload();
  await shows(there, "h1", "Sign in");
  assert.deepEqual([await signIn(there, "olga"), await signIn(there, "olga", fresh)], [401, 200]);
});

scene("five wrong passwords lock a name out, until an admin sets one", async ({ server, page, visit }) => {
  await addUser(server, "olga", { level: "viewer" });
  const olga = await visit();
  for (let tries = 0; tries < 5; tries++) assert.equal(await signIn(olga, "olga", "wrong"), 401);
  assert.equal(await signIn(olga, "olga"), 429);
  await shows(olga, "[role=alert]", "wait 15 minutes");
  assert.equal(await field(olga, "Name").inputValue(), "olga");

  await page.goto("/settings/users/olga");
  await send(page, { "New password": PASSWORD }, "Save");
  assert.equal(await signIn(olga, "olga"), 200);
});

scene("the audit log names who did what, and markup stays text", async ({ server, page, visit }) => {
  await server.apply({ params: Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`early${n}`, n])) });
  await addUser(server, "ada", { level: "admin" });
  const ada = await visit();
  await signIn(ada, "ada");
  await ada.goto("/settings");
  await send(ada, { Parameters: `${await field(ada, "Parameters").inputValue()}"<i>x</i>": 1` }, "Save");

  await page.goto("/settings/audit");
  assert.match(await page.innerText("tbody tr"), /^ada\s.*<i>x<\/i>/s);
  assert.equal(await page.locator("main i").count(), 0);

  await page.getByRole("searchbox").fill("early");
  await Promise.all([page.waitForURL(/q=early/), page.keyboard.press("Enter")]);
  assert.equal(await page.locator("tbody tr").count(), 50);
  await submit(page, page.getByRole("link", { name: "Older" }));
  assert.equal(await page.locator("tbody tr").count(), 10);
});

scene("the site's form removes what is left out, and overwrites nothing unseen", async ({ server, page }) => {
  await server.apply({ params: { old: 1 } });
  await page.goto("/settings");
  assert.equal(await send(page, { Domain: "example.org", Parameters: "ntp: [" }, "Save"), 422);
  await shows(page, "#params-notes .error", "give YAML");
  assert.equal(await send(page, { Parameters: "version: 1.30" }, "Save"), 422);
  await shows(page, "#params-notes .error", "quote it");
  await server.apply({ params: { meanwhile: 2 } });
  assert.equal(await send(page, { Parameters: "ntp: [a, no]" }, "Save"), 412);
  await submit(page, button(page, "Save"));
  assert.deepEqual(await server.api("GET", "/v1/params"), { ntp: ["a", "no"] });
  assert.equal(await field(page, "Domain").inputValue(), "example.org");
});

scene("Git's secrets are kept until they are removed, and never shown", async ({ server, page }) => {
  const secretNow = async () => (await server.api("GET", "/v1/sync")).settings.webhook_secret;
  await page.goto("/settings/git");
  assert.equal(await send(page, { URL: "nowhere" }, "Save"), 422);
  await shows(page, "#url-notes .error", "full path of a folder");
  await send(page, { URL: join(server.dir, "site.git"), "Webhook secret": PASSWORD }, "Save");
  await send(page, { Branch: "next" }, "Save");
  await shows(page, "#notice", "Following next");
  assert.equal(await secretNow(), "********");
  assert.ok(!(await page.content()).includes(PASSWORD));

  await field(page, "Remove the secret").check();
  await submit(page, button(page, "Save"));
  assert.equal(await secretNow(), null);
  await confirm(page, "Stop following");
  await shows(page, ".badge", "off");
});

scene("a webhook is added, tested, changed and deleted", async ({ t, server, page }) => {
  const paths = [];
  const receiver = createServer((request, response) => response.end(void paths.push(request.url)));
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  t.after(() => receiver.close().closeAllConnections());
  const url = `http://127.0.0.1:${receiver.address().port}/hidden-token`;

  await page.goto("/settings/webhooks");
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  await send(page, { Name: "chat", URL: url, "Signing secret": secret }, "Add webhook");
  await send(page, { Events: "built, trouble" }, "Save");
  await submit(page, button(page, "Send a test"));
  await shows(page, "#deliveries tr", /ping.*delivered/s);
  assert.equal(paths.at(-1), "/hidden-token");
  assert.doesNotMatch(await page.content(), /hidden-token/);
  assert.deepEqual((await server.api("GET", "/v1/webhooks/chat")).events, ["built", "trouble"]);

  await confirm(page, "Delete");
  await shows(page, "#webhooks", "There are none yet");
});
