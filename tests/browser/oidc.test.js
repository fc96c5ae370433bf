import assert from "node:assert/strict";

import { startProvider } from "./support/provider.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

const RULES = [{ team: "ops", level: "operator" }];

const userNames = async (server) => (await server.api("GET", "/v1/users")).items.map((user) => user.name);
const hasSession = async (page) => (await page.request.get("/account", { maxRedirects: 0 })).ok();

async function begin(page) {
  await page.goto("/account");
  return submit(page, page.getByRole("link", { name: "Use single sign-on" }));
}

async function signIn(page, login) {
  await begin(page);
  await page.getByLabel("Login").fill(login);
  return submit(page, button(page, "Continue"));
}

/** Signs in at the provider, and gives the URL that it sends the browser back to, unvisited. */
async function callbackFor(page, login) {
  await begin(page);
  const resume = await page.request.post(page.url(), { form: { login }, maxRedirects: 0 });
  return (await page.request.get(resume.headers().location, { maxRedirects: 0 })).headers().location;
}

scene("the first rule that fits a team gives the access", async ({ t, server, page, visit }) => {
  const provider = await startProvider(t, server.url, { ada: ["ops", "staff"], bob: ["staff"] });
  await page.goto("/settings/oidc");
  await page.getByLabel("Issuer").fill(provider.issuer);
  await page.getByLabel("Lariat’s URL").fill(provider.url);
  await page.getByLabel("Client ID").fill(provider.client_id);
  await page.getByLabel("Client secret").fill(provider.client_secret);
  await page.getByLabel("Rules").fill("ops: operator of wrokers");
  assert.equal(await submit(page, button(page, "Save")), 422);
  await shows(page, "main", "no group named wrokers");
  assert.ok(!(await page.content()).includes("s3cret"));

  await page.getByLabel("Client secret").fill(provider.client_secret);
  await page.getByLabel("Rules").fill("ops: operator of workers\nstaff: viewer");
  await submit(page, button(page, "Save"));
  // Saved again as it is shown, it keeps the secret and the rules.
  await submit(page, button(page, "Save"));
  await shows(page, "#notice", "People can sign in");

  const [ada, bob] = [await visit(), await visit()];
  assert.equal(await signIn(ada, "ada"), 200);
  await shows(ada, "#me", "ada: operator of workers");
  await signIn(bob, "bob");
  await shows(bob, "#me", "bob: viewer of the whole site");
  assert.ok(!server.log.includes("s3cret"));

  await confirm(page, "Turn off");
  assert.equal(await hasSession(ada), false);
  await ada.goto("/sign-in");
  assert.equal(await ada.getByRole("link", { name: "Use single sign-on" }).count(), 0);
});

scene("whoever is in no team that a rule names is refused", async ({ t, server, visit }) => {
  const teams = { ada: ["ops"], eve: ["<b>sales</b>"] };
  await server.api("PUT", "/v1/oidc", { ...(await startProvider(t, server.url, teams)), rules: RULES });
  const [ada, eve] = [await visit(), await visit()];
  assert.equal(await signIn(eve, "eve"), 403);
  await shows(eve, "[role=alert]", "no rule gives access to your teams (<b>sales</b>)");
  assert.equal(await hasSession(eve), false);

  await signIn(ada, "ada");
  assert.deepEqual(await userNames(server), ["ada"]);
  teams.ada = [];
  assert.equal(await signIn(await visit(), "ada"), 403);
  assert.equal(await hasSession(ada), false);
});

scene("a callback works once, and only in the browser that began it", async ({ t, server, visit }) => {
  const provider = await startProvider(t, server.url, { ada: ["ops"] });
  await server.api("PUT", "/v1/oidc", { ...provider, rules: RULES });
  const [ada, stranger, underWay] = [await visit(), await visit(), await visit()];
  const callback = await callbackFor(ada, "ada");
  const copy = await visit({ storageState: await ada.context().storageState() });

  await begin(underWay);
  for (const other of [stranger, underWay]) {
    assert.equal((await other.goto(callback)).status(), 401);
    await shows(other, "[role=alert]", "did not begin in this browser");
    assert.equal(await hasSession(other), false);
  }

  await ada.goto(callback);
  await shows(ada, "#me", "ada: operator");
  assert.equal((await ada.goto(callback)).status(), 401);
  assert.equal((await copy.goto(callback)).status(), 401);
  await shows(copy, "[role=alert]", "invalid_grant");
  assert.equal(await hasSession(copy), false);
});

scene("a provider that says no, or is the wrong one, is told of", async ({ t, server, visit }) => {
  const settings = { ...(await startProvider(t, server.url, {})), rules: RULES };
  await server.api("PUT", "/v1/oidc", settings);
  const page = await visit();
  await begin(page);
  assert.equal(await submit(page, button(page, "Deny")), 401);
  await shows(page, "[role=alert]", "the provider did not let you in");

  await server.api("PUT", "/v1/oidc", { ...settings, issuer: `${settings.issuer}/other` });
  assert.equal(await begin(page), 401);
  await shows(page, "[role=alert]", "its discovery document: 404");
});

scene("a slash at the issuer's end keeps its users and its secret", async ({ t, server, visit }) => {
  const provider = await startProvider(t, server.url, { ada: ["ops"] });
  const { issuer, url, client_id, client_secret } = provider;
  await server.api("PUT", "/v1/oidc", { issuer, url, client_id, client_secret, rules: RULES });
  await signIn(await visit(), "ada");
  await server.api("PUT", "/v1/oidc", { issuer: `${issuer}/`, url, client_id, rules: RULES });
  assert.deepEqual(await userNames(server), ["ada"]);
  const again = await visit();
  await signIn(again, "ada");
  assert.ok(await hasSession(again));
  assert.deepEqual(await userNames(server), ["ada"]);
});
