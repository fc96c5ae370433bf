// What the pages gain from a script: live updates, modal dialogs and copying. They work without.

const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 3000;
const PATIENCE_MS = 10_000;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {string} text For screen readers. */
function announce(text) {
  document.getElementById("announcer")?.replaceChildren(text);
}

// Live updates

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** @param {Node} node */
const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/**
 * Makes `old` like `fresh` by changing only what differs, which keeps focus, scrolling and what
 * has been typed. An open dialog and selected text wait for a later update.
 * @param {Node} old
 * @param {Node} fresh
 * @returns {boolean} Whether nothing had to wait.
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue && !isSelected(old)) old.nodeValue = fresh.nodeValue;
    return old.nodeValue === fresh.nodeValue;
  }
  if (fresh.hasAttribute("data-keep")) return true;
  if (old.matches("dialog[open]")) return false;

  for (const name of old.getAttributeNames()) {
    const isTheUsers = name === "open" || name === "aria-busy";
    if (!isTheUsers && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  return morphChildren(old, fresh);
}

/**
 * Pairs children by id, and those without one by kind and order.
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const unpaired = new Set(old.childNodes);
  const pairs = [...fresh.childNodes].map((child) => {
    for (const twin of unpaired) {
      if (twin.nodeName === child.nodeName && idOf(twin) === idOf(child)) {
        unpaired.delete(twin);
        return { child, twin };
      }
    }
    return { child, twin: child };
  });
  unpaired.forEach((node) => node.remove());

  let isWhole = true;
  let next = old.firstChild;
  for (const { child, twin } of pairs) {
    // Moving a node drops its focus and selection, so those before it make way instead.
    const isInUse = twin.contains(document.activeElement) || isSelected(twin);
    while (isInUse && next && next !== twin && twin.parentNode === old) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (twin === next) next = next.nextSibling;
    else old.insertBefore(twin, next);
    if (twin !== child) isWhole = morph(twin, child) && isWhole;
  }
  return isWhole;
}

/**
 * Fetches the live part of the page again.
 * @param {HTMLElement} live
 * @returns {Promise<string>} Why the page is out of date, or nothing.
 */
async function update(live) {
  const { source = "", summary } = live.dataset;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(source, { redirect: "manual", signal });
  if (response.type === "opaqueredirect") return "Your session has ended. Reload to sign in.";
  if (response.status === 404) return "This host has been renamed or deleted.";
  const fragment = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = fragment.getElementById(live.id);
  if (!fresh) return `The server answers with error ${response.status}. Trying again…`;

  // The source says what the page already has, so it moves on only when all of that is shown.
  if (!morph(live, fresh)) live.dataset.source = source;
  if (live.dataset.summary !== summary) {
    announce(live.dataset.summary ?? "");
    document.querySelector("#notice.success")?.remove();
  }
  return "";
}

/** @param {HTMLElement} live */
async function keepLive(live) {
  const banner = document.getElementById("connection");
  while (banner) {
    await sleep("busy" in live.dataset ? BUSY_POLL_MS : IDLE_POLL_MS);
    if (document.hidden) continue;
    const trouble = await update(live).catch(
      () => "The server does not answer, so this page may be out of date. Trying again…",
    );
    if (banner.textContent !== trouble) banner.textContent = trouble;
    banner.hidden = !trouble;
  }
}

// Forms

/**
 * Sends a form in the background.
 * @param {string} url
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} overrides
 */
function post(url, form, overrides) {
  const body = new URLSearchParams();
  new FormData(form).forEach((value, name) => body.set(name, String(value)));
  Object.entries(overrides).forEach(([name, value]) => body.set(name, value));
  return fetch(url, { method: "POST", body, redirect: "error" });
}

/** @param {HTMLFormElement} form */
async function readPower(form) {
  // `form.action` would be the buttons of that name.
  const url = form.getAttribute("action") ?? "";
  // A BMC's failure lands on the timeline, and the server's in the banner.
  await post(url, form, { action: "status", background: "true" }).catch(() => null);
}

/** @param {HTMLFormElement} form */
function keepTwin(form) {
  let edits = 0;
  form.addEventListener("input", async () => {
    const edit = ++edits;
    await sleep(200);
    if (edit !== edits) return;
    // The twin needs to know only whether there is a password.
    const bmc_password = new FormData(form).get("bmc_password") ? "set" : "";
    const response = await post(form.dataset.twin ?? "", form, { bmc_password }).catch(() => null);
    const yaml = response?.ok && (await response.text());
    if (yaml && edit === edits) document.getElementById("twin")?.replaceChildren(yaml);
  });
}

// A BMC can take seconds to answer, and a second click would cycle the power twice.
document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (button?.ariaBusy) event.preventDefault();
  else if (button) button.ariaBusy = "true";
});

addEventListener("pageshow", () => {
  document.querySelectorAll("[aria-busy]").forEach((button) => (button.ariaBusy = null));
});

// Clicks and keys

/** @param {HTMLElement} button */
async function copy(button) {
  const text = button.textContent ?? "";
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Without leave to use the clipboard, the next best thing is to be ready for Ctrl-C.
    return getSelection()?.selectAllChildren(button);
  }
  announce(`Copied ${text}`);
  const toast = Object.assign(document.createElement("p"), { className: "toast", ariaHidden: "true" });
  toast.append(`Copied ${text}`);
  document.body.append(toast);
  await sleep(1500);
  toast.remove();
}

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  const dialog = button?.popoverTargetElement;
  if (dialog instanceof HTMLDialogElement) {
    event.preventDefault();
    if (dialog.open) return dialog.close();
    // Consent to erase is given anew each time.
    dialog.querySelector("form")?.reset();
    dialog.showModal();
  } else if (button && "copy" in button.dataset) {
    copy(button);
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

for (const form of document.forms) {
  if ("stale" in form.dataset) readPower(form);
  if ("twin" in form.dataset) keepTwin(form);
}
const live = document.getElementById("live");
if (live) keepLive(live);
