// What each test starts from: a server of its own, and a browser that is signed in to it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { CALM, complaintsOf, launch } from "./chromium.js";
import { Server } from "./server.js";

const browser = await launch();
after(() => browser.close());

/**
 * Declares a test, which also fails on any script error or Content-Security-Policy violation.
 * `visit(options)` gives it one more browser, which is not signed in.
 */
export function scene(name, play, { furnished = true, ...options } = {}) {
  test(name, { timeout: 180_000 }, async (t) => {
    const server = await Server.start(t);
    if (furnished) await server.furnish();

    const complaints = [];
    const visit = async (options) => {
      const context = await browser.newContext({ ...CALM, baseURL: server.url, ...options });
      t.after(() => context.close());
      const page = await context.newPage();
      complaints.push(complaintsOf(page));
      return page;
    };
    const page = await visit(options);
    await page.goto(await server.signInLink());

    await play({ t, server, page, visit });
    assert.deepEqual(complaints.flat(), []);
  });
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

/** Waits until what `selector` finds shows `text`. */
export const shows = (page, selector, text) =>
  page.locator(selector).filter({ hasText: text }).first().waitFor();

/** Clicks what sends a form, and gives the status of the page that it leads to. */
export async function submit(page, target) {
  const [response] = await Promise.all([page.waitForNavigation(), target.click()]);
  return response.status();
}

/** Clicks a button that asks first, and says yes. */
export async function confirm(page, opener, answer = opener) {
  await button(page, opener).click();
  await submit(page, button(page.getByRole("dialog"), answer));
}
