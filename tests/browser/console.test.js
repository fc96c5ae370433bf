import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";

import { navigationsOf } from "./support/chromium.js";
import { button, scene, shows, submit } from "./support/scene.js";
import { startSerial } from "./support/serial.js";
import { eventually } from "./support/server.js";

const MARKUP = "<img src=x onerror=alert(1)>";

async function machine(t, server) {
  const serial = await startSerial(t);
  await server.addHost("node01", { bmc: serial.login });
  return serial;
}

scene("the console shows the machine, takes keys, and ends with the session", async ({ t, server, page }) => {
  const serial = await machine(t, server);
  await page.goto("/hosts/node01");
  await submit(page, page.getByRole("link", { name: "Open console" }));
  await shows(page, "#state", /^connected/);
  serial.print(`\x1b[32mgreen \x1b[38;2;9;99;199mblue\x1b[0m ${MARKUP}\r\nlogin: `);
  await shows(page, ".xterm-rows", `green blue ${MARKUP}`);
  await page.keyboard.type("core\n");
  await button(page, "Send break").click();
  await page.keyboard.press("Control+c");
  await eventually("the keys", () => serial.typed() === "core\r\xff\xf3\x03");

  const other = await page.context().newPage();
  await other.goto("/hosts/node01");
  await shows(other, ".timeline", "Opened the console");
  await submit(other, button(other, "Sign out"));
  await shows(page, "#why", "your session has ended");
  await shows(page, "#state", "closed");
});

scene("without xterm.js the console is plain, and works", async ({ t, server, page }) => {
  const serial = await machine(t, server);
  await page.addInitScript(() => {
    document.onreadystatechange = () => document.querySelector("#screen")?.removeAttribute("data-xterm");
  });
  await page.goto("/hosts/node01/console");
  await shows(page, "#state", /^connected/);
  serial.print(`\x1b[2J\x1b[1m${MARKUP}\x1b[0m\r\n10%\r99%\r\n$ x\b`);
  const area = page.getByRole("textbox", { name: "Console" });
  await eventually("the text", async () => (await area.inputValue()) === `${MARKUP}\n99%\n$ x`);
  await page.keyboard.type("ls\n");
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Control+c");
  await eventually("the keys", () => serial.typed() === "ls\r\x1b[A\x03");
});

scene("a panic comes onto the host's page by itself, as text", async ({ t, server, page }) => {
  const serial = await machine(t, server);
  await server.provision("node01");
  await page.goto("/hosts/node01");
  const navigations = navigationsOf(page);
  await eventually("the recording", () => serial.print(".") && page.locator("#console-lines").count());
  serial.print(`\r\n\x1b[31m${MARKUP}\r\nKernel panic - not syncing: <b>no init</b>\r\n`);

  await shows(page, "#panic", "not syncing: <b>no init</b>");
  await shows(page, "#console-end", MARKUP);
  await shows(page, ".timeline .trouble", "Kernel panic");
  await shows(page, "[data-state]", "building");
  assert.deepEqual(navigations, []);
  await submit(page, page.getByRole("link", { name: "Records" }));
  await shows(page, "#record", `${MARKUP} Kernel panic`);
  assert.equal(await page.locator("main img, main b").count(), 0);
});

scene("a console that cannot be had says why", async ({ server, page }) => {
  await server.addHost("node01");
  await page.goto("/hosts/node01/console");
  await shows(page, "#why", "node01 has no BMC");
});

scene("the socket needs the cookie, the origin and the token, and only its page has inline styles", async ({ t, server, page }) => {
  await machine(t, server);
  const policy = async (path) => (await page.goto(path)).headers()["content-security-policy"];
  const strict = await policy("/hosts/node01");
  assert.doesNotMatch(strict, /unsafe/);
  assert.equal((await policy("/hosts/node01/console")).replace("style-src 'self' 'unsafe-inline'", "style-src 'self'"), strict);

  const cookie = (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
  const status = async (changes) => {
    const headers = {
      connection: "upgrade",
      upgrade: "websocket",
      "sec-websocket-version": "13",
      "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
      "sec-websocket-protocol": `lariat-console, ${await page.getAttribute("#screen", "data-csrf")}`,
      origin: server.url,
      cookie,
      ...changes,
    };
    const asking = request(`${server.url}/hosts/node01/console/socket`, { headers, agent: false }).end();
    const [response] = await Promise.race([once(asking, "response"), once(asking, "upgrade")]);
    response.socket.destroy();
    return response.statusCode;
  };
  assert.equal(await status({}), 101);
  assert.equal(await status({ cookie: "" }), 303);
  assert.equal(await status({ origin: "http://127.0.0.1:1" }), 403);
  assert.equal(await status({ "sec-websocket-protocol": "lariat-console, guess" }), 403);
});
