// Building elements. Text only ever becomes text nodes, so no request can hold markup.

/** A run of letters that are written from right to left. */
const RIGHT_TO_LEFT =
  /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;

/** A longer word may be broken, so that it does not leave a line nearly empty. */
const MAX_UNBROKEN = 24;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {(click: MouseEvent) => unknown} onClick @param {(Node | string)[]} children */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/** A line for news, which screen readers announce. It takes no room while it is empty. */
export function notice(className = "problem") {
  const made = element("p", `notice ${className}`);
  made.setAttribute("role", "status");
  return made;
}

/** Changes a text only if it differs, so that a selection in it stays. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * A request's text, with its words in the order in which a shell reads them. Without the isolates,
 * two Hebrew or Arabic arguments would change places.
 * @param {string} text
 */
export function inOrder(text) {
  return text.split(RIGHT_TO_LEFT).map((part, at) => (at % 2 ? element("bdi", "", part) : part));
}

/**
 * A command's text, in which no short word is broken: `--` at the end of a line and `force` on the
 * next would read as two arguments.
 * @param {string} text @returns {(Node | string)[]}
 */
export function asCommand(text) {
  return text.split(/( +)/).flatMap((word) => {
    const isShort = word.length > 1 && word.length <= MAX_UNBROKEN && /^[!-~]+$/.test(word);
    return isShort ? [element("span", "word", word)] : inOrder(word);
  });
}

/** @param {Run} run */
export const toned = ([tone, text]) => element("span", tone, ...asCommand(text));

/** The time that a card has left, or how long ago it was missed. @param {CardScreen} screen @param {number} now */
export function timing({ missed, createdAt, expiresAt }, now) {
  const seconds = Math.max(0, Math.ceil((missed ? now - createdAt : expiresAt - now) / 1000));
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60)];
  if (missed) return hours ? `${hours} h ago` : minutes ? `${minutes} min ago` : "just now";
  if (hours) return `${hours} h ${minutes % 60} min left`;
  return `${minutes}:${String(seconds % 60).padStart(2, "0")} left`;
}

/** What to tell the person of a failure. @param {unknown} error */
export function explain(error) {
  if (error instanceof DOMException && error.name === "NotAllowedError") {
    return "The passkey was not used. It needs a fingerprint, a face or a PIN.";
  }
  if (error instanceof DOMException && error.name === "NotSupportedError") {
    return "This browser lacks what approvald needs: Safari 17, Chrome 137 or Firefox 130.";
  }
  return error instanceof Error ? error.message : String(error);
}

/**
 * A button for something that takes time and may fail.
 * @param {string} className @param {string} label @param {Node} problem Where a failure is told.
 * @param {() => Promise<unknown>} act
 */
export function action(className, label, problem, act) {
  const run = async () => {
    made.disabled = true;
    setText(problem, "");
    await act().catch((error) => setText(problem, explain(error)));
    made.disabled = false;
  };
  const made = button(className, run, label);
  return made;
}

/** Whether this is Safari on an iPhone or iPad, where only an installed page gets pushes. */
export const needsInstalling =
  "standalone" in navigator && !navigator.standalone && navigator.maxTouchPoints > 0;

/** @param {string} number */
export function safetyNumber(number) {
  return element(
    "p",
    "safety",
    ...number.split(" ").map((group) => element("span", "", `${group} `)),
  );
}
