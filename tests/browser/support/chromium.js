// Starts the system's Chromium, and watches its pages for complaints.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

/** With no GPU, a spinner takes processor time that the server and the guests need. */
export const CALM = { reducedMotion: "reduce" };

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = ["chromium", "chromium-browser"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH: install the package chromium");
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
  ];
  return chromium.launch({ executablePath, args });
}

/** A list that grows with the page's script errors and Content-Security-Policy violations. */
export function complaintsOf(page) {
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => {
    // Chromium logs each 4xx too: a refused form is no fault, but a missing asset is.
    const isStatus = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && (!isStatus || message.location().url.includes("/assets/"))) {
      complaints.push(message.text());
    }
  });
  return complaints;
}

/** A list that grows with each URL that the page loads from now on. */
export function navigationsOf(page) {
  const urls = [];
  page.on("framenavigated", (frame) => urls.push(frame.url()));
  return urls;
}
