// usage: node adopt.js SIGN_IN_LINK SERIAL HOST_NAME
//
// Adopts the discovered machine with that serial number as an operator would, and succeeds once
// it is HOST_NAME and its page says `built`.

import assert from "node:assert/strict";

import { operate, untilBuilt } from "./support/operator.js";

await operate("adopt.js SIGN_IN_LINK SERIAL HOST_NAME", async ({ page, picture }, serial, name) => {
  await page.getByRole("link", { name: "Discovery" }).click();
  await page.getByRole("row").filter({ hasText: serial }).getByRole("checkbox").check();
  await picture(`${name}-1-discovered`);
  await page.getByRole("button", { name: "Adopt the ticked" }).click();
  await page.getByRole("button", { name: "Review" }).click();
  assert.equal(await page.textContent("#plan tbody strong"), name);
  await picture(`${name}-2-confirm`);
  await untilBuilt(page, picture, name, page.getByRole("button", { name: "Adopt and install" }));
});
