// What the lab's scenarios share: a browser that plays the operator beside real guests.
// With $LARIAT_SCREENSHOTS set to a folder, pictures are saved there.

import assert from "node:assert/strict";
import { join } from "node:path";

import { CALM, complaintsOf, launch, navigationsOf } from "./chromium.js";

const BUILD_TIMEOUT_MS = 20 * 60_000;
/** Guests under emulation leave the browser little of the processor. */
const STEP_TIMEOUT_MS = 120_000;

/** Signs in by the program's first argument, and gives `play` the others. */
export async function operate(usage, play) {
  const [link, ...rest] = process.argv.slice(2);
  if (rest.length !== play.length - 1) {
    console.error(`usage: node ${usage}`);
    process.exit(2);
  }
  const browser = await launch();
  try {
    const page = await browser.newPage({ ...CALM, viewport: { width: 1280, height: 900 } });
    page.setDefaultTimeout(STEP_TIMEOUT_MS);
    const complaints = complaintsOf(page);
    const picture = async (name) => {
      const folder = process.env.LARIAT_SCREENSHOTS;
      if (folder) await page.screenshot({ path: join(folder, `${name}.png`) });
    };
    const signedIn = await page.goto(link.trim());
    assert.ok(signedIn.ok(), await page.innerText("main"));
    await play({ page, picture }, ...rest);
    assert.deepEqual(complaints, [], "the browser complained");
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}

/** Clicks what opens a build, and waits until the page says `built` without having been reloaded. */
export async function untilBuilt(page, picture, name, yes) {
  const state = page.locator("[data-state]");
  await Promise.all([page.waitForNavigation(), yes.click()]);
  const navigations = navigationsOf(page);
  assert.equal(await state.textContent(), "building", await page.innerText("main"));
  await picture(`${name}-3-building`);

  await state.filter({ hasNotText: "building" }).waitFor({ timeout: BUILD_TIMEOUT_MS });
  const outcome = await state.textContent();
  await picture(`${name}-4-${outcome}`);
  if (outcome !== "built") {
    const why = page.locator("#failure, #progress");
    throw new Error(`${name} is ${outcome}\n${await why.innerText()}`);
  }
  assert.deepEqual(navigations, [], "the page was reloaded");
  console.log(`${name} is built`);
}
