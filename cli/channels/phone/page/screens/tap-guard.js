// Keeps a tap that was meant for one card from landing on another.
//
// After something new comes under the finger, taps do not count for a moment. A tap in that moment
// starts it again, so no run of quick taps gets through.

const GUARD_MS = 600;

let guardedUntil = 0;
let pressedAt = 0;
let timer = 0;

addEventListener("pointerdown", () => (pressedAt = performance.now()), { capture: true });

/** Call it when what lies under the finger has changed. */
export function restartGuard() {
  guardedUntil = performance.now() + GUARD_MS;
  document.body.classList.add("guarded");
  clearTimeout(timer);
  timer = setTimeout(() => document.body.classList.remove("guarded"), GUARD_MS);
}

/** A click handler that runs `act` only for a tap that began after the guard ended. @param {() => unknown} act */
export function guarded(act) {
  return (/** @type {MouseEvent} */ click) => {
    // A keyboard or a screen reader clicks without a press.
    const began = click.detail > 0 ? pressedAt : performance.now();
    if (began < guardedUntil) restartGuard();
    else act();
  };
}
