// oidc-provider, a certified OpenID provider, on loopback.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

// Its own pages fetch a font from the internet.
const LOGIN = `<!doctype html><link rel="icon" href="data:,"><form method="post">
  <label>Login <input name="login"></label><button>Continue</button><button name="deny">Deny</button></form>`;

/** `teams` gives each login's teams, and may be changed later. Gives Lariat's settings, but for the rules. */
export async function startProvider(t, lariatUrl, teams) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());

  // By another name than Lariat's, so that the browser comes back from another site.
  const issuer = `http://localhost:${server.address().port}`;
  const client = { client_id: "lariat", client_secret: "s3cret: of+the/client" };
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    clients: [{ ...client, redirect_uris: [`${lariatUrl}/sign-in/oidc/callback`] }],
    jwks: { keys: [key] },
    cookies: { keys: ["for these tests"] },
    claims: { profile: ["preferred_username", "groups"], email: ["email"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, preferred_username: sub, groups: teams[sub] }),
    }),
    renderError: (context, error) => (context.body = error),
  });

  const answer = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    if (request.method === "GET") return response.setHeader("content-type", "text/html").end(LOGIN);
    const form = new URLSearchParams(await text(request));
    if (form.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
    const accountId = form.get("login");
    const grant = new provider.Grant({ accountId, clientId: client.client_id });
    grant.addOIDCScope("openid profile email");
    const consent = { grantId: await grant.save() };
    return provider.interactionFinished(request, response, { login: { accountId }, consent });
  });
  return { issuer, url: lariatUrl, ...client };
}
