// usage: node provision.js SIGN_IN_LINK HOST_NAME
//
// Provisions a powered-off machine as an operator would, and succeeds once its page says `built`.

import assert from "node:assert/strict";

import { operate, untilBuilt } from "./support/operator.js";

await operate("provision.js SIGN_IN_LINK HOST_NAME", async ({ page, picture }, name) => {
  await page.getByRole("link", { name: "Hosts", exact: true }).click();
  await picture(`${name}-1-list`);
  await page.getByRole("link", { name, exact: true }).click();
  await page.locator("[data-power]", { hasText: /^(on|off)$/ }).waitFor();
  assert.equal(await page.textContent("[data-power]"), "off");

  await page.getByRole("button", { name: "Provision", exact: true }).click();
  await picture(`${name}-2-confirm`);
  await untilBuilt(page, picture, name, page.getByRole("button", { name: `Provision ${name}` }));
});
