import assert from "node:assert/strict";

import { button, scene, shows, submit } from "./support/scene.js";

const csrfOf = (page) => page.locator("[name=csrf]").first().inputValue();
const pathOf = (page) => page.url().replace(new URL(page.url()).origin, "");
const post = (page, path, form, headers) => page.request.post(path, { form, headers, maxRedirects: 0 });

const FORMS = [
  "/account/password",
  "/account/tokens",
  "/account/tokens/1/revoke",
  "/add-host",
  "/fragments/twin",
  "/hosts/node01/cancel",
  "/hosts/node01/delete",
  "/hosts/node01/edit",
  "/hosts/node01/power",
  "/hosts/node01/provision",
  "/settings",
  "/settings/git",
  "/settings/git/stop",
  "/settings/oidc",
  "/settings/oidc/stop",
  "/settings/users",
  "/settings/users/ada",
  "/settings/users/ada/delete",
  "/settings/webhooks",
  "/settings/webhooks/chat",
  "/settings/webhooks/chat/delete",
  "/settings/webhooks/chat/ping",
  "/sign-out",
  "/subnets/release",
];

scene("a token signs in, and leads back to the page that was asked for", async ({ server, visit }) => {
  const page = await visit();
  await page.goto("/subnets");
  await page.getByLabel("Token").fill("wrong");
  assert.equal(await submit(page, button(page, "Sign in")), 401);
  await shows(page, "[role=alert]", "the token is not valid");

  await page.getByLabel("Token").fill(server.token);
  await submit(page, button(page, "Sign in"));
  assert.equal(pathOf(page), "/subnets");
});

scene("signing in does not lead to another site", async ({ server, visit }) => {
  const form = { token: server.token, next: "//other.invalid/" };
  assert.equal((await post(await visit(), "/sign-in", form)).headers().location, "/");
});

scene("a link works once, and HEAD does not spend it", async ({ server, visit }) => {
  const link = await server.signInLink();
  assert.equal((await fetch(link, { method: "HEAD" })).headers.get("set-cookie"), null);

  const [first, second] = [await visit(), await visit()];
  await first.goto(link);
  assert.equal(pathOf(first), "/");
  assert.equal((await second.goto(link)).status(), 401);
  await shows(second, "[role=alert]", "used or expired");
});

scene("each port has its own cookie, which scripts cannot read", async ({ server, visit }) => {
  const page = await visit({ ignoreHTTPSErrors: true });
  for (const url of [await server.tlsUrl(), server.url]) {
    await page.goto(`${url}/hosts`);
    await page.getByLabel("Token").fill(server.token);
    await submit(page, button(page, "Sign in"));
    await shows(page, "h1", "Hosts");
  }
  const cookies = await page.context().cookies();
  assert.deepEqual(cookies.map((it) => [it.name, it.secure, it.httpOnly, it.sameSite]).sort(), [
    ["__Host-lariat-session", true, true, "Lax"],
    ["lariat-session", false, true, "Lax"],
  ]);
});

scene("signing out ends the session on the server too", async ({ page, visit }) => {
  const copy = await visit({ storageState: await page.context().storageState() });
  await copy.goto("/hosts");
  await submit(page, button(page, "Sign out"));
  assert.equal(pathOf(page), "/sign-in");
  await shows(copy, "#connection", "Your session has ended");
});

scene("nothing is shown or done without a session", async ({ server, visit }) => {
  await server.addHost("node01");
  const page = await visit();
  const hosts = ["/hosts", "/hosts/node01", "/fragments/hosts", "/fragments/hosts/node01"];
  const settings = ["", "/audit", "/git", "/oidc", "/users", "/webhooks"].map((tab) => `/settings${tab}`);
  for (const path of ["/", "/account", "/add-host", "/hosts/node01/edit", "/subnets", ...hosts, ...settings]) {
    const response = await page.request.get(path, { maxRedirects: 0 });
    assert.match(response.headers().location ?? "", /^\/sign-in/, path);
  }
  for (const path of FORMS) {
    assert.equal((await post(page, path, {})).headers().location, "/sign-in", path);
  }
  assert.equal((await server.host("node01")).state, "ready");
});

scene("every form needs this session's token and this origin", async ({ server, page, visit }) => {
  await server.addHost("node01");
  const other = await visit();
  await other.goto(await server.signInLink());
  const csrf = await csrfOf(page);
  const forgeries = {
    "no token": [{}],
    "an empty token": [{ csrf: "" }],
    "another session's token": [{ csrf: await csrfOf(other) }],
    "another origin": [{ csrf }, { origin: "http://other.invalid" }],
    "a hidden origin": [{ csrf }, { origin: "null" }],
    "another port": [{ csrf }, { "sec-fetch-site": "same-site" }],
  };
  for (const path of FORMS) {
    for (const [what, [form, headers]] of Object.entries(forgeries)) {
      assert.equal((await post(page, path, form, headers)).status(), 403, `${path} with ${what}`);
    }
  }
  assert.equal((await server.host("node01")).state, "ready");

  await post(page, "/hosts/node01/delete", { csrf }, { origin: server.url });
  assert.deepEqual(await server.hostNames(), []);
});

scene("another site cannot sign a browser in", async ({ server, visit }) => {
  const headers = { origin: "http://other.invalid" };
  const response = await post(await visit(), "/sign-in", { token: server.token }, headers);
  assert.deepEqual([response.status(), response.headers()["set-cookie"]], [403, undefined]);
});

scene("an oversized form is refused", async ({ page }) => {
  const form = { csrf: await csrfOf(page), name: "x".repeat(70_000) };
  for (const path of ["/sign-in", ...FORMS]) {
    const response = await post(page, path, form);
    assert.equal(response.status(), 413, path);
    assert.match(await response.text(), /64 kB at most/);
  }
});

scene("a bad address gets a page that says so, under the same policy", async ({ page }) => {
  const statuses = {
    "/nowhere": 404,
    "/hosts/missing": 404,
    "/hosts/%ff": 404,
    "/hosts?page=x": 400,
    "/sign-out": 405,
  };
  for (const [path, status] of Object.entries(statuses)) {
    const response = await page.goto(path);
    assert.equal(response.status(), status, path);
    assert.match(response.headers()["content-security-policy"], /^default-src 'none'/);
    assert.doesNotMatch(response.headers()["content-security-policy"], /unsafe/);
    await shows(page, "main", `Error ${status}`);
  }
});
