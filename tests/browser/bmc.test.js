// The BMC's login, on the host page and on the command line.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { startBmc } from "./support/bmc.js";
import { button, confirm, scene, shows, submit } from "./support/scene.js";

scene("a rotated password still switches the power, even once it is forgotten", async (stage) => {
  const { t, server, page } = stage;
  await server.addHost("node01", { bmc: (await startBmc(t)).login });
  await page.goto("/hosts/node01");
  await shows(page, "#bmc", "admin, as declared");
  await confirm(page, "Rotate password");
  await shows(page, "#bmc dl", /admin, with a password that Lariat set[^]*Password\s*set/);

  await confirm(page, "Forget login");
  await shows(page, "#notice", "as admin");
  await submit(page, button(page, "On"));
  await shows(page, "[data-power]", "on");
});

scene("the command line asks before it hides a declared user's password", async ({ t, server }) => {
  await server.addHost("node01", { bmc: (await startBmc(t)).login });
  await server.addHost("node02", {});
  const rotate = ["host", "bmc", "rotate", "node01"];
  assert.throws(() => server.lariat(rotate, "n\n"), /ONLY LARIAT KNOWS/);
  assert.match(server.lariat(rotate, "y\n"), /node01 +changed/);

  const file = join(server.dir, "password");
  await writeFile(file, "\ufeffChosen-by-ops-4\r\n");
  const both = () => server.lariat([...rotate, "node02", "--password-file", file]);
  assert.throws(both, ({ stdout }) => /node01 +changed\nnode02 +node02 has no BMC/.test(stdout));
  assert.match(server.lariat(["host", "show", "node01"]), /bmc login +admin, with a password/);
});
