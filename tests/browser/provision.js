// usage: node provision.js SIGN_IN_LINK HOST_NAME
//
// Provisions a powered-off machine as an operator would, and succeeds once its page says `built`
// without having been reloaded. With $LARIAT_SCREENSHOTS set to a folder, saves pictures there.

import assert from "node:assert/strict";
import { join } from "node:path";

import { CALM, complaintsOf, launch, navigationsOf } from "./support/chromium.js";

const BUILD_TIMEOUT_MS = 20 * 60_000;
/** Guests under emulation leave the browser little of the processor. */
const STEP_TIMEOUT_MS = 120_000;

async function provision(page, link, name) {
  const complaints = complaintsOf(page);
  const state = page.locator("[data-state]");
  const picture = async (moment) => {
    const folder = process.env.LARIAT_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${moment}.png`) });
  };

  const signedIn = await page.goto(link);
  assert.ok(signedIn.ok(), await page.innerText("main"));
  await picture("1-list");
  await page.getByRole("link", { name, exact: true }).click();
  await page.locator("[data-power]", { hasText: /^(on|off)$/ }).waitFor();
  assert.equal(await page.textContent("[data-power]"), "off");

  await page.getByRole("button", { name: "Provision", exact: true }).click();
  await picture("2-confirm");
  const yes = page.getByRole("button", { name: `Provision ${name}` });
  await Promise.all([page.waitForNavigation(), yes.click()]);
  const navigations = navigationsOf(page);
  assert.equal(await state.textContent(), "building", await page.innerText("main"));
  await picture("3-building");

  await state.filter({ hasNotText: "building" }).waitFor({ timeout: BUILD_TIMEOUT_MS });
  const outcome = await state.textContent();
  await picture(`4-${outcome}`);
  if (outcome !== "built") {
    const why = page.locator("#failure, #progress");
    throw new Error(`${name} is ${outcome}\n${await why.innerText()}`);
  }
  assert.deepEqual(navigations, [], "the page was reloaded");
  assert.deepEqual(complaints, [], "the browser complained");
}

const [link, name] = process.argv.slice(2);
if (!name) {
  console.error("usage: node provision.js SIGN_IN_LINK HOST_NAME");
  process.exit(2);
}
const browser = await launch();
try {
  const page = await browser.newPage({ ...CALM, viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(STEP_TIMEOUT_MS);
  await provision(page, link.trim(), name);
  console.log(`${name} is built`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await browser.close();
}
