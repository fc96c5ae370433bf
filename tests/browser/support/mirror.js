// A Fedora CoreOS mirror on loopback, whose root file system stops halfway until told to go on.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

export async function startMirror(t) {
  const files = { kernel: Buffer.from("k"), initramfs: Buffer.from("i"), rootfs: Buffer.alloc(2e6) };
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));

  const server = createServer(async (request, response) => {
    const file = files[request.url.slice(1)];
    if (!file) return response.end(metadata);
    response.writeHead(200, { "content-length": file.length }).write(file.subarray(0, 1e6));
    if (file === files.rootfs) await finished;
    response.end(file.subarray(1e6));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());

  const url = `http://127.0.0.1:${server.address().port}`;
  const artifacts = Object.entries(files).map(([name, file]) => {
    const sha256 = createHash("sha256").update(file).digest("hex");
    return [name, { location: `${url}/${name}`, sha256 }];
  });
  const metal = { release: "1.0", formats: { pxe: Object.fromEntries(artifacts) } };
  const metadata = JSON.stringify({ architectures: { x86_64: { artifacts: { metal } } } });
  return { image: { family: "fedora-coreos", stream: "stable", mirror: url }, finish };
}
