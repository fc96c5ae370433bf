// The real `lariat serve`, on loopback with a data folder of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const BINARY =
  process.env.LARIAT_BIN ?? fileURLToPath(new URL("../../../target/debug/lariat", import.meta.url));

/** The first truthy answer. */
export async function eventually(what, ask) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export class Server {
  log = "";
  #process;
  #hosts = 0;

  static async start(t) {
    const server = new Server();
    server.dir = await mkdtemp(join(tmpdir(), "lariat-pages-"));
    t.after(async () => {
      await server.kill();
      await rm(server.dir, { recursive: true });
    });
    // No machine runs the agent here, and hashing a debug build for each build is slow.
    await mkdir(join(server.dir, "agents"));
    await copyFile("/bin/true", join(server.dir, "agents/x86_64"));
    await server.run();
    server.token = (await readFile(join(server.dir, "admin.token"), "utf8")).trim();
    return server;
  }

  /** After a kill, it listens where it did before. */
  async run() {
    const http = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const args = ["serve", "--data-dir", this.dir, "--http", http, "--https", "127.0.0.1:0"];
    const urlFile = join(this.dir, "url");
    await rm(urlFile, { force: true });
    this.log = "";
    // A user's LARIAT_INTERFACE or proxy must not reach this server.
    this.#process = spawn(BINARY, args, { env: {}, stdio: ["ignore", "ignore", "pipe"] });
    this.#process.stderr.on("data", (text) => (this.log += text));
    await once(this.#process, "spawn");
    this.url = await eventually("the server to listen", async () => {
      assert.equal(this.#process.exitCode, null, this.log);
      return (await readFile(urlFile, "utf8").catch(() => "")).trim();
    });
  }

  async kill() {
    if (this.#process?.pid && this.#process.kill("SIGKILL")) await once(this.#process, "exit");
  }

  tlsUrl() {
    return eventually("the HTTPS port", () => this.log.match(/https:\/\/127\.0\.0\.1:\d+/)?.[0]);
  }

  async api(method, path, body) {
    const response = await fetch(this.url + path, {
      method,
      headers: { authorization: `Bearer ${this.token}`, "content-type": "application/json" },
      body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  async signInLink() {
    return this.url + (await this.api("POST", "/v1/sign-in-links")).path;
  }

  apply(inventory) {
    return this.api("POST", "/v1/apply", { version: 1, ...inventory });
  }

  async applyYaml(yaml) {
    const file = join(this.dir, "inventory.yaml");
    await writeFile(file, yaml);
    return this.lariat(["apply", "-f", file]);
  }

  /** What the command line prints. `input` is typed to it. */
  lariat(args, input = "") {
    const env = { LARIAT_URL: this.url, LARIAT_TOKEN: this.token };
    return execFileSync(BINARY, args, { env, input, encoding: "utf8", stdio: "pipe" });
  }

  /** Declares the group `workers`, with a subnet and an image. */
  async furnish() {
    const content = Buffer.from("no machine boots this");
    const file = `sha256:${createHash("sha256").update(content).digest("hex")}`;
    await this.api("PUT", `/v1/blobs/${file}`, content);
    await this.apply({
      subnets: { private: { purpose: "private", cidr: "198.51.100.0/24", gateway: "198.51.100.1" } },
      images: { fcos: { family: "fedora-coreos", kernel: file, initramfs: file, rootfs: file } },
      groups: { workers: { image: "fcos", subnets: ["private"] } },
    });
  }

  addHost(name, keys = {}) {
    const macs = [`02:00:00:00:00:${(++this.#hosts).toString(16).padStart(2, "0")}`];
    return this.api("PUT", `/v1/hosts/${name}`, { group: "workers", macs, ...keys });
  }

  host(name) {
    return this.api("GET", `/v1/hosts/${name}`);
  }

  async hostNames() {
    return (await this.api("GET", "/v1/hosts")).items.map((host) => host.name);
  }

  /** Opens a build, and waits until it wants the machine to boot. */
  async provision(name) {
    await this.api("POST", `/v1/hosts/${name}/provision`, {});
    await eventually("the boot step", async () => (await this.host(name)).build.step === "boot");
  }

  /** Asks for the boot script as the machine would. The fourth time fails its build. */
  async boot(host, times = 1) {
    for (let time = 0; time < times; time++) {
      const script = await fetch(`${this.url}/boot/ipxe/${host.macs[0].replaceAll(":", "-")}`);
      assert.equal(script.status, 200, await script.text());
    }
  }
}
